package postgres

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// A statement is SQL whose parameters are all cast, and sent in binary.
type statement struct {
	sql string
	// name is empty if it is never prepared. It is derived from the text, so a statement of
	// the same name that another client has prepared through a pooler is the same statement.
	name        string
	needsTuning bool // its plan is only sure to use the index under [tuning]
	writes      bool // its commit waits for the standby, if there is one
}

func prepared(purpose, sql string) *statement {
	digest := sha256.Sum256([]byte(sql))
	return &statement{sql: sql, name: fmt.Sprintf("versa_%s_%x", purpose, digest[:12])}
}

func indexed(purpose, sql string) *statement {
	s := prepared(purpose, sql)
	s.needsTuning = true
	return s
}

func writing(s *statement) *statement {
	s.writes = true
	return s
}

// A setting is a server parameter and its value.
type setting struct{ name, value string }

// tuning makes the planner use the index, since a plan made while a table was
// small stays in use as it grows. The lock timeout turns a long wait for a row
// into a failure that is known not to have been applied.
var tuning = []setting{
	{"enable_seqscan", "off"},
	{"enable_bitmapscan", "off"},
	{"enable_memoize", "off"},
	{"jit", "off"},
	{"max_parallel_workers_per_gather", "0"},
	{"plan_cache_mode", "force_generic_plan"},
	{"lock_timeout", "2s"},
	warningsOn,
}

// keepAlive has the server notice a vanished client, and free its locks, in half a minute.
var keepAlive = []setting{
	{"tcp_keepalives_idle", "15"},
	{"tcp_keepalives_interval", "5"},
	{"tcp_keepalives_count", "3"},
}

var (
	tuneTransaction = prepared("tune", "SELECT "+setAll(tuning, true))
	waitBriefly     = prepared("brief", "SELECT set_config('lock_timeout', '50ms', true)")
	keepEncoding    = prepared("encoding", "SELECT set_config('client_encoding', current_setting('server_encoding'), true)")
	// readCommitted lasts for one transaction, of which it must be the first statement.
	readCommitted = prepared("isolate", "SET transaction_isolation = 'read committed'")
)

// setAll returns an expression that applies settings of Versa's own.
func setAll(settings []setting, local bool) string {
	calls := make([]string, len(settings))
	for i, s := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', '%s', %t)", s.name, s.value, local)
	}
	return strings.Join(calls, " || ")
}

// initSQL returns the session's process id, and tunes the session if that is $1.
// It fails as enterSQL does if a policy would hide every row.
func initSQL(rls bool) string {
	sql := fmt.Sprintf("SELECT pg_backend_pid(), CASE WHEN pg_backend_pid() = $1::bigint THEN %s || %s END",
		setAll(tuning, false), setAll(keepAlive, false))
	if rls {
		return sql
	}
	return sql + `, CASE WHEN row_security_active('{table}'::regclass) THEN (
		SELECT set_config(NULL, '', true) FROM pg_policy WHERE polrelid = '{table}'::regclass AND polname = '` + policyName + `') END`
}

// statements are those of one table.
type statements struct {
	init, enter                        *statement // enter is nil without row-level security
	noTrigger                          *statement
	readOne, readMany, awaitStandby    *statement
	readEntry, readEntries             *statement
	entriesUp, entriesDown             *statement
	insertOne, updateOne, commit       *statement
	updateOrShow                       *statement
	firstInsert, firstUpdate           *statement
	nextInsert, nextUpdate, nextUpsert *statement
	commitUpsert, remove, removeOne    *statement
	insertAll, removeAll               *statement
	insertEach, updateEach, sweep      *statement
	filterUp, filterDown               *statement
	scanUp, scanDown                   *statement
	scanPartitions, scanAllNamespaces  *statement
}

func newStatements(quotedName string, rls bool) *statements {
	literal := "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(quotedName) + "'"
	named, enter := strings.NewReplacer("'{table}'", literal, "{table}", quotedName).Replace, ""
	if rls {
		enter = enterRow
	}
	on := func(sql string) string { return named(strings.ReplaceAll(sql, "{enter}", enter)) }
	s := &statements{
		init:              &statement{sql: on(initSQL(rls))},
		readOne:           prepared("read", on(readOneSQL)),
		readMany:          indexed("read", on(readManySQL)),
		readEntry:         indexed("read", on(readEntrySQL)),
		readEntries:       indexed("read", on(readEntriesSQL)),
		entriesUp:         indexed("scan", on(scanEntriesSQL("ASC"))),
		entriesDown:       indexed("scan", on(scanEntriesSQL("DESC"))),
		insertOne:         writing(prepared("write", on(insertOneSQL))),
		updateOne:         writing(prepared("write", on(updateOneSQL))),
		updateOrShow:      writing(prepared("write", on(updateOrShowSQL))),
		commit:            writing(indexed("write", on(commitSQL))),
		commitUpsert:      writing(indexed("write", on(commitUpsertSQL))),
		remove:            writing(indexed("write", on(removeSQL))),
		removeOne:         writing(indexed("write", on(removeOneSQL))),
		firstInsert:       writing(indexed("write", on(firstInsertSQL))),
		firstUpdate:       writing(indexed("write", on(firstUpdateSQL))),
		nextInsert:        writing(indexed("write", on(nextInsertSQL))),
		nextUpdate:        writing(indexed("write", on(nextUpdateSQL))),
		nextUpsert:        writing(indexed("write", on(nextUpsertSQL))),
		insertAll:         writing(indexed("write", on(insertAllSQL))),
		removeAll:         writing(indexed("write", on(removeAllSQL))),
		insertEach:        writing(indexed("write", on(insertEachSQL))),
		updateEach:        writing(indexed("write", on(updateEachSQL))),
		noTrigger:         writing(indexed("check", on(noTriggerSQL))), // marked as the writes that it follows are
		awaitStandby:      writing(indexed("await", on(awaitStandbySQL))),
		sweep:             indexed("sweep", on(sweepSQL)),
		scanUp:            indexed("scan", on(scanSQL(withinPartition, isLive, "id", "ASC"))),
		scanDown:          indexed("scan", on(scanSQL(withinPartition, isLive, "id", "DESC"))),
		filterUp:          indexed("scan", on(scanSQL(withinPartition, passes, "id", "ASC"))),
		filterDown:        indexed("scan", on(scanSQL(withinPartition, passes, "id", "DESC"))),
		scanPartitions:    indexed("scan", on(scanSQL(withinNamespace, passesInRange, "partition, kind, id", "ASC"))),
		scanAllNamespaces: indexed("scan", on(scanSQL(withinTable, passesInRange, keyColumns, "ASC"))),
	}
	if rls {
		s.enter = prepared("enter", on(enterSQL))
	}
	return s
}
