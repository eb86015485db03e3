package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// load inserts rows 1 to n of the partition "big", with IDs of six digits and a value made by SQL from i.
func (r *rig) load(n int, value string) {
	r.exec(fmt.Sprintf(`INSERT INTO records SELECT '', 'big', 0, to_char(i, 'FM000000'), 1, 'v', false, 1, 0, 0, '', '', '', %s
		FROM generate_series(1, %d) i`, value, n))
}

func swapOf(id, expect, version string) driver.Swap {
	return driver.Swap{Expect: expect, Row: driver.Row{Key: driver.Key{Partition: "big", ID: id}, Format: 1, Version: version, Value: []byte("1")}}
}

// A plan made for a small table stays in use as it grows, so no plan may read more than it was asked for.
func TestEveryStatementKeepsToTheIndex(t *testing.T) {
	for name, c := range map[string]struct{ params, prepare string }{
		"unanalysed":          {"", ""},
		"analysed when empty": {"", "ANALYZE records"},
		"under a policy":      {"rls=true", "ANALYZE records"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			repo := r.open("pool_max_open=1&" + c.params)
			r.exec("ALTER TABLE records SET (autovacuum_enabled = false);" + c.prepare)
			for round := range 8 {
				r.useEveryStatement(versa.Driver(repo), round)
			}
			r.load(20_000, `'{"n": 1}'`)
			r.exec("INSERT INTO records SELECT '', 'dead', 0, i, 1, 'v', false, 1, 0, i, '', '', '', NULL FROM generate_series(1, 5000) i")
			r.useEveryStatement(versa.Driver(repo), 8)
			r.ok(repo.Close())
			r.eventually("the session has reported its work", func() bool { return r.connections() == 0 })
			read := r.count(`SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
				FROM pg_stat_user_tables t WHERE relid = 'records'::regclass`)
			if read == 0 || read > 2000 {
				t.Errorf("the statements read %d rows", read)
			}
		})
	}
}

func (r *rig) useEveryStatement(store driver.Store, round int) {
	ctx := r.Context()
	id := func(n int) string { return fmt.Sprintf("x%d-%d", round, n) }
	keys := []driver.Key{{Partition: "big", ID: id(0)}, {Partition: "big", ID: id(1)}}
	applied := func(results []driver.Result, err error) {
		r.ok(err)
		want(r, "the outcome", results[len(results)-1].Outcome, driver.Applied)
	}
	applied(store.Write(ctx, []driver.Swap{swapOf(id(0), "", "a")}))
	applied(store.Write(ctx, []driver.Swap{swapOf(id(0), "a", "b")}))
	applied(store.Write(ctx, []driver.Swap{swapOf(id(0), "b", "c"), swapOf(id(1), "", "a")}))
	applied(store.(driver.Merger).WriteEach(ctx, []driver.Swap{swapOf(id(2), "", "a"), swapOf(id(0), "c", "d"), swapOf(id(1), "a", "b")}))
	overwrite := swapOf(id(1), "", "c")
	overwrite.Unconditional = true
	applied(store.Write(ctx, []driver.Swap{overwrite, {Row: driver.Row{Key: swapOf(id(2), "", "").Row.Key}, Expect: "a", Remove: true}}))
	entry := swapOf(id(0), "", "a")
	entry.Row.Key.Kind, entry.Row.Value = driver.Entry, []byte(`["big","000007"]`)
	applied(store.Write(ctx, []driver.Swap{entry}))
	keys = append(keys, entry.Row.Key)
	for _, some := range [][]driver.Key{keys[:1], keys[2:], keys} {
		r.ok(errOf(store.Read(ctx, some)))
	}
	r.ok(errOf(store.(driver.Sweeper).Sweep(ctx, time.Now(), 10)))
	anyRow := []driver.Condition{{Path: []string{"n"}, Operator: driver.Exists}}
	for _, scan := range []driver.Range{
		{Partition: "big", From: "015"}, {Partition: "big", To: "005", Descending: true},
		{Partition: "big", From: "015", Where: anyRow}, {Partition: "big", To: "005", Descending: true, Where: anyRow},
		{Partition: "big", Kind: driver.Entry, Owners: true}, {Partition: "big", Kind: driver.Entry, Owners: true, Descending: true},
		{AllPartitions: true, Token: "0\x00big\x00015"}, {AllPartitions: true, AllNamespaces: true, Token: "0\x00big\x00015"},
	} {
		scan.Limit = 3
		_, _, err := store.Scan(ctx, scan)
		r.ok(err)
	}
}

// hold runs SQL in a transaction of another program's, which stays open.
func (r *rig) hold(sql string) pgx.Tx {
	conn, err := pgx.Connect(r.Context(), r.url)
	r.ok(err)
	r.Cleanup(func() { conn.Close(context.Background()) })
	tx, err := conn.Begin(r.Context())
	r.ok(err)
	r.ok(errOf(tx.Exec(r.Context(), sql)))
	return tx
}

func (r *rig) awaitLockWait() {
	r.eventually("a statement waits for a lock", func() bool {
		return r.count("SELECT count(*) FROM pg_stat_activity WHERE usename = '{name}' AND wait_event_type = 'Lock'") > 0
	})
}

func outcomes(results []driver.Result) string {
	var letters strings.Builder
	for _, result := range results {
		letters.WriteByte("?ARB"[result.Outcome])
	}
	return letters.String()
}

func TestMergedWritesDoNotWaitForALockedRow(t *testing.T) {
	r := newRig(t)
	merger := versa.Driver(r.open("")).(driver.Merger)
	r.load(4, "'1'")
	r.hold("UPDATE records SET value = '2' WHERE id = '000001'")

	results, err := merger.WriteEach(t.Context(), []driver.Swap{
		swapOf("new", "", "a"), swapOf("000004", "", "a"), swapOf("000003", "stale", "a"), swapOf("000002", "v", "a"), swapOf("000001", "v", "a"),
	})
	r.ok(err)
	want(r, "outcomes", outcomes(results), "ARRAB")
	want(r, "the version that refused", results[2].Current.Version, "v")

	results, err = merger.WriteEach(t.Context(), []driver.Swap{swapOf("000001", "", "a"), swapOf("000002", "a", "b")})
	r.ok(err)
	want(r, "outcomes beside an insert that must wait", outcomes(results), "BB")
	want(r, "rows written", r.count("SELECT count(*) FROM records WHERE version = 'b'"), 0)
}

// countInsertsSQL makes a sequence that counts INSERT statements, also those that are rolled back.
const countInsertsSQL = `CREATE SEQUENCE statements; GRANT USAGE ON statements TO PUBLIC;
	CREATE FUNCTION count_statement() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('statements'); RETURN NULL; END $$;
	CREATE TRIGGER counting BEFORE INSERT ON records EXECUTE FUNCTION count_statement()`

func TestANewRecordAndItsEntriesAreOneInsertUntilAKeyIsTaken(t *testing.T) {
	r := newRig(t)
	store := versa.Driver(r.open(""))
	r.exec(countInsertsSQL)
	create := func(id, entryID, version string) string {
		swaps := []driver.Swap{swapOf(id, "", version), swapOf(entryID, "", version), swapOf(id+entryID, "", version)}
		for i := 1; i < len(swaps); i++ {
			swaps[i].Row.Key.Kind, swaps[i].Unconditional = driver.Entry, true
		}
		r.exec("ALTER SEQUENCE statements RESTART")
		results, err := store.Write(t.Context(), swaps)
		r.ok(err)
		return fmt.Sprint(outcomes(results), r.count("SELECT last_value FROM statements"))
	}
	want(r, "new keys", create("a", "x", "1"), "AAA1")
	want(r, "over a stale entry, by a failed INSERT and a commit", create("b", "x", "2"), "AAA2")
	want(r, "the entries that it overwrote", r.count("SELECT count(*) FROM records WHERE id = 'x' AND version = '2'"), 1)
	want(r, "a taken key, in the same way", create("a", "y", "3"), "RRR2")
	want(r, "a taken key again, by a chain", create("a", "y", "3"), "RRR3")
	want(r, "rows of the refused commits", r.count("SELECT count(*) FROM records WHERE version = '3'"), 0)
}

func TestAChainThatFailsAsItsConnectionEndsMayBeRetried(t *testing.T) {
	r := newRig(t)
	repo, p := r.proxied("")
	store := versa.Driver(repo)
	r.ok(errOf(store.Write(t.Context(), []driver.Swap{swapOf("a", "", "1")})))
	swaps := []driver.Swap{swapOf("a", "1", "2"), swapOf("x", "stale", "2")}
	swaps[1].Row.Key.Kind = driver.Entry

	shutdown := slices.IndexFunc(p.Errors(), func(e proxy.ServerError) bool { return e.Name == "administrator's shutdown" })
	p.SetRule(proxy.Once(proxy.Write, proxy.Fault{Action: proxy.FailAfter, Error: p.Errors()[shutdown]}))
	_, err := store.Write(t.Context(), swaps)
	r.fails(err, nil, "22012")
	want(r, "the class", retry.ClassOf(err), retry.NotApplied)

	results, err := store.Write(t.Context(), swaps)
	r.ok(err)
	want(r, "the retry", outcomes(results), "RR")
}

func TestAUsersOwnDivisionByZeroIsPermanent(t *testing.T) {
	r := newRig(t)
	store := versa.Driver(r.open(""))
	r.ok(errOf(store.Write(t.Context(), []driver.Swap{swapOf("a", "", "1")})))
	r.exec("ALTER TABLE records ADD CHECK (1 / (version::int - 2) <> 0)")
	chain := []driver.Swap{swapOf("a", "1", "2"), swapOf("x", "", "2")}
	chain[1].Row.Key.Kind = driver.Entry
	for _, swaps := range [][]driver.Swap{chain[:1], chain} {
		_, err := store.Write(t.Context(), swaps)
		r.fails(err, nil, "22012")
		want(r, "the class", retry.ClassOf(err), retry.Permanent)
	}
}

func TestBatchesThatMeetTakenKeysRaiseOneError(t *testing.T) {
	r := newRig(t)
	merger := versa.Driver(r.open("")).(driver.Merger)
	r.load(1, "'1'")
	r.exec(countInsertsSQL)
	for i := range 3 {
		results, err := merger.WriteEach(t.Context(), []driver.Swap{swapOf(fmt.Sprint("new", i), "", "a"), swapOf("000001", "", "a")})
		r.ok(err)
		want(r, "outcomes", outcomes(results), "AR")
	}
	want(r, "statements", r.count("SELECT last_value FROM statements"), 4)
}

func TestARefusedUpdateCarriesTheRow(t *testing.T) {
	r := newRig(t)
	store := versa.Driver(r.open(""))
	r.load(1, "'1'")
	for id, version := range map[string]string{"000001": "v", "absent": ""} {
		results, err := store.Write(t.Context(), []driver.Swap{swapOf(id, "stale", "a")})
		r.ok(err)
		want(r, "the outcome", outcomes(results), "R")
		want(r, "the version that refused", results[0].Current.Version, version)
	}

	rival, answer := r.hold("UPDATE records SET version = 'w' WHERE id = '000001'"), make(chan string)
	go func() {
		results, err := store.Write(t.Context(), []driver.Swap{swapOf("000001", "v", "a")})
		answer <- fmt.Sprint(results, err)
	}()
	r.awaitLockWait()
	r.ok(rival.Commit(t.Context()))
	want(r, "a refusal by a row that is newer than the snapshot", <-answer, fmt.Sprint(driver.Results(1, driver.Refused), nil))
}

func TestEveryRowIsProvisionalWhereThereIsAStandby(t *testing.T) {
	r := newRig(t)
	r.exec(`CREATE FUNCTION current_setting(name text) RETURNS text LANGUAGE sql
			AS $$ SELECT CASE name WHEN 'synchronous_standby_names' THEN 'standby' ELSE pg_catalog.current_setting(name) END $$;
		ALTER ROLE {name} SET search_path = {name}, pg_catalog`)
	store := versa.Driver(r.open(""))
	r.load(2, "'1'")
	stale := []driver.Swap{swapOf("000001", "stale", "a"), swapOf("000002", "", "a")}
	keys := []driver.Key{stale[0].Row.Key, stale[1].Row.Key}
	for n := 1; n <= 2; n++ {
		rows, err := store.Read(t.Context(), keys[:n])
		r.ok(err)
		want(r, fmt.Sprint("provisional in a read of ", n), rows[0].Provisional, true)
	}
	alone, err := store.Write(t.Context(), stale[:1])
	r.ok(err)
	want(r, "provisional in a refusal", alone[0].Current.Provisional, true)
	batch, err := store.(driver.Merger).WriteEach(t.Context(), stale)
	r.ok(err)
	want(r, "provisional in the refusal of a batch's update", batch[0].Current.Provisional, true)
	want(r, "provisional in the refusal of a batch's insert", batch[1].Current.Provisional, true)
}

func TestACommitSeesWhatChangedWhileItWaited(t *testing.T) {
	for _, c := range []struct {
		rival, outcomes string
		written         int
	}{
		{"UPDATE records SET format = format WHERE id = '000001'", "AAA", 3},
		{"UPDATE records SET version = 'w' WHERE id = '000001'", "RRR", 0},
		{"DELETE FROM records WHERE id = '000002'", "RRR", 0},
		{"INSERT INTO records VALUES ('', 'big', 0, 'new', 1, 'w', false, 1, 0, 0, '', '', '', '1')", "RRR", 0},
	} {
		t.Run(c.rival[:6]+strconv.Itoa(c.written), func(t *testing.T) {
			r := newRig(t)
			store := versa.Driver(r.open(""))
			r.load(2, "'1'")
			rival := r.hold(c.rival)
			answer := make(chan string)
			go func() {
				results, err := store.Write(t.Context(), []driver.Swap{swapOf("new", "", "a"), swapOf("000002", "v", "a"), swapOf("000001", "v", "a")})
				answer <- fmt.Sprint(outcomes(results), err)
			}()
			r.awaitLockWait()
			r.ok(rival.Commit(t.Context()))
			want(r, "outcomes and error", <-answer, c.outcomes+"<nil>")
			want(r, "rows written", r.count("SELECT count(*) FROM records WHERE version = 'a'"), c.written)
		})
	}
}

func TestCallsOutliveAChangeOfAColumnsType(t *testing.T) {
	r := newRig(t)
	repo := r.open("")
	r.put(repo, "1")
	r.wantValue(repo, "1")
	r.exec("ALTER TABLE records ALTER version TYPE varchar(200)")
	r.wantValue(repo, "1")
	r.put(repo, "2")
}
