// Package txguard keeps the caller's SQL from ending a transaction that Versa
// began. What such a statement committed could be neither undone nor safely
// replayed, so it is refused before it is sent.
package txguard

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/retry"
)

// A verdict is what some SQL does to the open transaction. The zero verdict means that it leaves it open.
type verdict struct {
	ending string // the words that would end it
	opaque bool   // the text does not show whether it would
}

func (v verdict) refusal() error {
	if v.ending == "" {
		return nil
	}
	return retry.Mark(fmt.Errorf("%w: %s would end the transaction, and was not sent; return nil to commit or an error to roll back, "+
		"and run what commits by itself outside the transaction", versa.ErrInvalid, strings.TrimSuffix(v.ending, " ;")), retry.Permanent)
}

// A grammar sorts statements by their first words.
type grammar struct {
	syntax
	harmless, endings openings // the first has priority
	// opensBody reports a statement whose body goes on past semicolons, up to an END. It may be nil.
	opensBody func(statement) bool
	// isAutocommit reports a statement that sets that mode. It may be nil.
	isAutocommit func(statement) bool
	// isOpaque is asked of every statement but an ending. It may be nil.
	isOpaque func(s statement, harmless bool) bool
}

func (g grammar) judge(sql string) (v verdict) {
	inBody := false
	for s := range g.statements(sql) {
		if inBody && s.startsWith("END") {
			inBody = false
			continue
		}
		harmless := g.harmless.match(s) != ""
		if ending := g.endings.match(s); ending != "" && !harmless {
			return verdict{ending: ending}
		}
		if g.isAutocommit != nil && g.isAutocommit(s) {
			return verdict{ending: "SET AUTOCOMMIT"}
		}
		inBody = inBody || (g.opensBody != nil && g.opensBody(s))
		v.opaque = v.opaque || (g.isOpaque != nil && g.isOpaque(s, harmless))
	}
	return v
}

// Postgres returns a permanent [versa.ErrInvalid] if sql would end the transaction.
// No procedure can do so there, but a prepared statement can. So it reports as opaque
// an EXECUTE, and what is not SQL, which pgx takes for the name of such a statement.
// standardStrings is standard_conforming_strings.
func Postgres(sql string, standardStrings bool) (opaque bool, err error) {
	g := postgres
	if !standardStrings {
		g.escapesIn = `'`
	}
	v := g.judge(sql)
	return v.opaque || (v.ending == "" && oneName.MatchString(sql)), v.refusal()
}

// oneName matches a name even if it starts like a command, as do-commit does.
var oneName = regexp.MustCompile(`^[\w.:-]+$`)

// postgresCommands start every statement but an ending and EXECUTE.
var postgresCommands = openings(strings.Fields(`SELECT INSERT UPDATE DELETE WITH ( MERGE VALUES TABLE ALTER ANALYZE BEGIN CALL CHECKPOINT
	CLOSE CLUSTER COMMENT COPY CREATE DEALLOCATE DECLARE DISCARD DO DROP EXPLAIN FETCH GRANT IMPORT LISTEN LOAD LOCK MOVE NOTIFY PREPARE
	REASSIGN REFRESH REINDEX RELEASE RESET REVOKE SAVEPOINT SECURITY SET SHOW START TRUNCATE UNLISTEN VACUUM`))

var postgres = grammar{
	syntax:   syntax{quotes: `'"`, lineEnds: "\n\r", postgres: true},
	harmless: openings{"ROLLBACK TO", "ROLLBACK WORK TO", "ROLLBACK TRANSACTION TO"},
	endings:  openings{"COMMIT", "END", "ROLLBACK", "ABORT", "PREPARE TRANSACTION"},
	opensBody: func(s statement) bool {
		return s.startsWith("CREATE") && s.contains("BEGIN ATOMIC") && !s.contains("BEGIN ATOMIC END")
	},
	isOpaque: func(s statement, harmless bool) bool { return !harmless && postgresCommands.match(s) == "" },
}

// SQLite returns a permanent [versa.ErrInvalid] if sql would end the transaction.
func SQLite(sql string) error { return sqlite.judge(sql).refusal() }

var sqlite = grammar{
	syntax:   syntax{quotes: "'\"`[", lineEnds: "\n"},
	harmless: openings{"ROLLBACK TO", "ROLLBACK TRANSACTION TO"},
	endings:  openings{"COMMIT", "END", "ROLLBACK"},
	opensBody: func(s statement) bool {
		return openings{"CREATE TRIGGER", "CREATE TEMP TRIGGER", "CREATE TEMPORARY TRIGGER"}.match(s) != ""
	},
}

// MySQL returns a permanent [versa.ErrInvalid] if sql would end the transaction.
// It reports as opaque whatever else is not known to be harmless, such as a CALL.
func MySQL(sql string) (opaque bool, err error) {
	g := mysql
	v := g.judge(sql)
	if strings.Contains(sql, `\`) {
		// Under ANSI_QUOTES and NO_BACKSLASH_ESCAPES, strings end elsewhere.
		for _, g.escapesIn = range []string{`'`, ""} {
			if g.judge(sql) != v {
				return true, nil
			}
		}
	}
	return v.opaque, v.refusal()
}

var mysql = grammar{
	syntax: syntax{quotes: "'\"`", escapesIn: `'"`, lineEnds: "\n", mysql: true},
	// Triggers and stored functions cannot commit.
	harmless: openings{
		"SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "VALUES", "TABLE", "(", "DO", "LOAD DATA", "LOAD XML",
		"SHOW", "EXPLAIN", "DESCRIBE", "DESC", "USE", "SIGNAL", "GET", "PREPARE", "DEALLOCATE", "DROP PREPARE",
		"SAVEPOINT", "RELEASE", "ROLLBACK TO", "ROLLBACK WORK TO",
		"CREATE TEMPORARY TABLE", "CREATE OR REPLACE TEMPORARY TABLE", "DROP TEMPORARY",
	},
	endings: openings{
		"COMMIT", "ROLLBACK", "BEGIN ;", "BEGIN WORK", "START", "XA", "LOCK",
		"CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "CHECK", "OPTIMIZE", "REPAIR", "FLUSH",
		"ANALYZE TABLE", "ANALYZE LOCAL", "ANALYZE NO_WRITE_TO_BINLOG",
	},
	isAutocommit: func(s statement) bool { return s.startsWith("SET") && s.assigns("AUTOCOMMIT") },
	isOpaque: func(s statement, harmless bool) bool {
		if s.startsWith("SET") {
			return openings{"SET STATEMENT", "SET RESOURCE", "SET ROLE"}.match(s) != "" ||
				s.assigns("PASSWORD") || s.contains("PASSWORD FOR") || s.contains("PASSWORD TO") || s.contains("DEFAULT ROLE") || s.contains("/ *")
		}
		return !harmless
	},
}

// openings are ways for a statement to start, as tokens with spaces between.
type openings []string

// match returns the first that s starts with, or "".
func (o openings) match(s statement) string {
	for _, opening := range o {
		if s.startsWith(opening) {
			return opening
		}
	}
	return ""
}
