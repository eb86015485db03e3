package crash_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	_ "github.com/versa-store/versa/backends/sqlite"
)

// In each round two processes share the file: one dies beside the other, which then leaves the file to be recovered.
func TestProcessIsKilledWhileWritingToSQLite(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "crash.db")
	var ledgers []*ledger
	for round := range 10 {
		first, second := newLedger(), newLedger()
		ledgers = append(ledgers, first, second)
		killFirst := startProcess(t, job{URL: "sqlite:" + path, Name: fmt.Sprint("first", round), Writers: 8}, first)
		killSecond := startProcess(t, job{URL: "sqlite:" + path, Name: fmt.Sprint("second", round), Writers: 8}, second)
		first.awaitMore(t, 20+round, acknowledged)
		killFirst()
		second.awaitMore(t, 20+round, acknowledged)
		killSecond()
	}
	audit(t, open(t, "sqlite:"+path), ledgers...)
	if !slices.ContainsFunc(ledgers, func(l *ledger) bool { return l.count(unknown) > 0 }) {
		t.Error("no process had a write in flight when it was killed")
	}
	checkIntegrity(t, path)
}

func checkIntegrity(t *testing.T, path string) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRow("PRAGMA integrity_check").Scan(&verdict); verdict != "ok" {
		t.Errorf("SQLite says of the file: %q, %v", verdict, err)
	}
}
