package versa_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
)

// A frozenStore reads from a replica that stands still, and writes to the primary.
type frozenStore struct {
	driver.Store
	replica driver.Store
	writes  atomic.Int64
}

func (*frozenStore) Limits() driver.Limits { return driver.Limits{ReadsMayLag: true} }

// Read catches up once there has been a write, as a session on Cosmos DB does.
func (s *frozenStore) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	if s.writes.Load() == 0 {
		return s.replica.Read(ctx, keys)
	}
	return s.Store.Read(ctx, keys)
}

func (s *frozenStore) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	s.writes.Add(1)
	return s.Store.Write(ctx, swaps)
}

// behind returns a repository whose reads show theKey at old, while it is at live.
func behind(t *testing.T) (repo versa.Repository, store *frozenStore, old, live versa.Version) {
	ctx := t.Context()
	store = &frozenStore{Store: memory.NewStore(), replica: memory.NewStore()}
	other := succeed(versa.New(ctx, store.Store))
	old = succeed(other.Create(ctx, theKey, []byte(`{"N":1}`)))
	row := succeed(store.Store.Read(ctx, []driver.Key{{Partition: theKey.Partition, ID: theKey.ID}}))[0]
	succeed(store.replica.Write(ctx, []driver.Swap{{Row: row}}))
	live = succeed(other.Replace(ctx, theKey, []byte(`{"N":2,"x":1}`), old))
	repo = succeed(versa.New(ctx, store))
	t.Cleanup(func() { other.Close(); repo.Close() })
	return repo, store, old, live
}

func onlyAt(expected versa.Version) func(versa.Record) ([]byte, error) {
	return func(current versa.Record) ([]byte, error) {
		if current.Version != expected {
			return nil, versa.ErrConflict
		}
		return []byte(`3`), nil
	}
}

func TestAFunctionsConflictRestsOnNoStaleRead(t *testing.T) {
	for _, opts := range [][]versa.WriteOption{nil, {versa.IdempotencyKey("k")}} {
		repo, store, old, live := behind(t)
		_, err := repo.Update(t.Context(), theKey, onlyAt("neither"), opts...)
		if wantError(t, err, versa.ErrConflict); store.writes.Load() != 1 {
			t.Errorf("refusing from a stale read took %d writes, want 1", store.writes.Load())
		}
		_, err = repo.Update(t.Context(), theKey, onlyAt(old), opts...)
		wantError(t, err, versa.ErrConflict)

		store.writes.Store(0) // neither refusal changed the version, or left a receipt
		rec, err := repo.Update(t.Context(), theKey, onlyAt(live), opts...)
		if err != nil || string(rec.Value) != `3` {
			t.Errorf("at the live version: %s, %v", rec.Value, err)
		}
	}
}

func TestAConflictInLineRestsOnNoStaleRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		repo, _, _, live := behind(t)
		var calls sync.WaitGroup
		proceed := make(chan struct{})
		calls.Go(func() {
			succeed(repo.Update(t.Context(), theKey, func(versa.Record) ([]byte, error) { <-proceed; return nil, versa.SkipWrite }))
		})
		synctest.Wait()
		var applied atomic.Int64
		for range 3 {
			calls.Go(func() {
				if _, err := repo.Update(t.Context(), theKey, onlyAt(live)); err == nil {
					applied.Add(1)
				}
			})
		}
		synctest.Wait()
		close(proceed)
		if calls.Wait(); applied.Load() != 1 {
			t.Errorf("%d of the updates applied, want 1", applied.Load())
		}
	})
}

func TestReplacingAnItemMadeByHandRestsOnNoStaleRead(t *testing.T) {
	type counter struct{ N int }
	repo, _, _, live := behind(t)
	item := versa.Item[counter]{Key: theKey, Value: counter{3}, Version: live}
	_, err := versa.NewCollection[counter](repo).Replace(t.Context(), item)
	if got := succeed(repo.Get(t.Context(), theKey)).Value; err != nil || string(got) != `{"N":3,"x":1}` {
		t.Errorf("got %s, %v", got, err)
	}
	_, err = versa.NewCollection[counter](repo).Replace(t.Context(), item)
	wantError(t, err, versa.ErrConflict)
}

func TestAConflictInTransactRestsOnNoStaleRead(t *testing.T) {
	repo, _, old, live := behind(t)
	transactAt := func(expected versa.Version) error {
		return versa.Transact(t.Context(), repo, theKey.Partition, func(tx *versa.Tx) error {
			value, err := onlyAt(expected)(succeed(tx.Get(theKey.ID)))
			if err != nil {
				return err
			}
			return tx.Put(theKey.ID, value)
		})
	}
	wantError(t, transactAt(live), nil)
	wantError(t, transactAt(old), versa.ErrConflict)
}
