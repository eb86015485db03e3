package format1_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/sqlite"
)

// TestWrite is run by write.sh, within the release's own source.
func TestWrite(t *testing.T) {
	ctx, repo := t.Context(), open(t, "records.db", writtenAt)
	a := answers{Before: map[string]versa.Version{}}
	for _, id := range []string{"replaced", "deleted", "removed", "updated", "checked", "counter"} {
		a.Before[id] = must(repo.Create(ctx, key(id), []byte(`1`)))
	}
	must(repo.Create(ctx, key("exact"), []byte(`{"n":9007199254740993,"s":"café"}`)))
	must(repo.Create(ctx, key("irregular"), []byte(`{"n":1,"s":"\u0000"}`)))
	must(repo.Create(ctx, key("expiring"), []byte(`1`), versa.TTL(30*time.Minute)))
	must(repo.Create(ctx, key("expired"), []byte(`1`), versa.ExpireAt(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC))))
	version := must(repo.Create(ctx, key("busy"), []byte(`0`)))
	for i := range 70 { // enough to fill both lists of its trail
		version = must(repo.Replace(ctx, key("busy"), fmt.Append(nil, i+1), version))
	}
	withSQL := must(sqlite.Open(ctx, "sqlite:records.db", versa.WithClock(func() time.Time { return writtenAt })))
	defer withSQL.Close()
	must(0, withSQL.InTx(ctx, sqlite.Session{}, func(ctx context.Context, _ *sqlite.Tx, repo versa.Repository) error {
		_, err := repo.Create(ctx, key("in a transaction"), []byte(`1`))
		return err
	}))

	a.Results = idempotentCalls(ctx, repo, a.Before)
	a.Records = records(ctx, repo)
	a.Cursor = must(repo.List(ctx, versa.Query{Partition: key("").Partition, PageSize: 2})).Next
	text := must(json.MarshalIndent(a, "", "\t"))
	must(0, os.WriteFile("answers.json", append(text, '\n'), 0o644))
}
