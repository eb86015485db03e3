// Package format1_test checks that what the first release stored still opens.
// testdata/write.sh made the fixtures with that release's code.
package format1_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/versa-store/versa"
	_ "github.com/versa-store/versa/backends/sqlite"
)

// This file is also compiled against that release, so it may use no later API.

// writtenAt is the writer's clock. It is far ahead, because the export went by the real one.
var writtenAt = time.Date(2100, time.January, 2, 3, 4, 5, 6000, time.UTC)

func key(id string) versa.Key { return versa.Key{Partition: "shöp", ID: id} }

func open(t *testing.T, path string, now time.Time) versa.Repository {
	repo := must(versa.Open(t.Context(), "sqlite:"+path, versa.WithClock(func() time.Time { return now })))
	t.Cleanup(func() { _ = repo.Close() })
	return repo
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// An answers is what the release answered as it wrote the fixtures.
type answers struct {
	Before  map[string]versa.Version // by ID, before the idempotent calls
	Results map[string]string        // of those calls, by idempotency key
	Records map[string][]string      // at the end, by namespace
	Cursor  string                   // after the first two records of the partition
}

var namespaces = []string{"", "tenant"}

func within(repo versa.Repository, namespace string) versa.Repository {
	if namespace == "" {
		return repo
	}
	return versa.Namespace(repo, namespace)
}

func describe(rec versa.Record) string {
	return fmt.Sprintf("%s %s %s %s %s", rec.Key.ID, rec.Value, rec.Version, rec.UpdatedAt.Format(time.RFC3339Nano), rec.ExpiresAt.Format(time.RFC3339Nano))
}

func records(ctx context.Context, repo versa.Repository) map[string][]string {
	found := map[string][]string{}
	for _, namespace := range namespaces {
		for rec, err := range versa.All(ctx, within(repo, namespace), versa.Query{Partition: key("").Partition}) {
			found[namespace] = append(found[namespace], describe(must(rec, err)))
		}
	}
	return found
}

// idempotentCalls makes one call of each kind, and returns their results by idempotency key.
func idempotentCalls(ctx context.Context, repo versa.Repository, before map[string]versa.Version) map[string]string {
	results, once := map[string]string{}, versa.IdempotencyKey
	results["create"] = fmt.Sprint(repo.Create(ctx, key("created"), []byte(`{"n":1}`), once("create")))
	results["replace"] = fmt.Sprint(repo.Replace(ctx, key("replaced"), []byte(`2`), before["replaced"], once("replace")))
	results["put"] = fmt.Sprint(versa.Namespace(repo, "tenant").Put(ctx, key("put"), []byte(`3`), once("put")))
	results["delete"] = fmt.Sprint(repo.Delete(ctx, key("deleted"), before["deleted"], once("delete")))
	results["delete any"] = fmt.Sprint(repo.DeleteAny(ctx, key("removed"), once("delete any")))
	updated, err := repo.Update(ctx, key("updated"), func(current versa.Record) ([]byte, error) {
		return fmt.Appendf(nil, `{"was":%s}`, current.Value), nil
	}, once("update"), versa.TTL(24*time.Hour))
	results["update"] = fmt.Sprint(describe(updated), " ", err)
	results["commit"] = fmt.Sprint(repo.Commit(ctx, []versa.Op{
		versa.CreateOp(key("committed"), []byte(`4`)), versa.CheckOp(key("checked"), before["checked"]), versa.CheckAbsentOp(key("absent")),
	}, once("commit")))
	results["transact"] = fmt.Sprint(versa.Transact(ctx, repo, key("").Partition, placeOrder, once("transact")))
	return results
}

// placeOrder names a record after what it reads, so a repeat needs the values in its receipt.
func placeOrder(tx *versa.Tx) error {
	counter, err := tx.Get("counter")
	if err != nil {
		return err
	}
	return errors.Join(tx.Replace("counter", append(counter.Value, '0')), tx.Create("order/"+string(counter.Value), []byte(`true`)))
}
