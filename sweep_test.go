package versa_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/transfer"
)

// loadExpiring stores n records that expire, from the key at first.
func loadExpiring(ctx context.Context, repo versa.Repository, first, n int) {
	succeed(versa.Load(ctx, repo, func(yield func(versa.Entry, error) bool) {
		for i := 0; i < n && yield(versa.Entry{Key: keyAt(first + i), Value: []byte("1"), Options: []versa.WriteOption{versa.TTL(time.Minute)}}, nil); i++ {
		}
	}, nil))
}

// A sharedStore outlasts the repositories over it.
type sharedStore struct {
	driver.Store
	driver.Sweeper
}

func (sharedStore) Close() error { return nil }

func TestAShortProcessSweepsAsMuchAsItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 1200
		table := memory.NewStore()
		store := sharedStore{table, table.(driver.Sweeper)}
		for run := range 2 {
			repo := succeed(versa.New(t.Context(), store))
			loadExpiring(t.Context(), repo, run*n, n)
			wantError(t, repo.Close(), nil)
			time.Sleep(2 * time.Hour)
		}
		if left := succeed(store.Sweep(t.Context(), time.Now(), 2*n)); left != n {
			t.Errorf("%d dead rows are left, want only the last run's %d", left, n)
		}
	})
}

func TestInterceptorsSeeEverySweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sweepers []versa.Operation
		repo := succeed(memory.New(t.Context(), versa.WithInterceptor(versa.Interceptor{
			Attempt: func(ctx context.Context, a *versa.Attempt, next func(context.Context) error) error {
				if a.Request == "sweep" {
					sweepers = append(sweepers, a.Call.Op)
				}
				return next(ctx)
			},
		})))
		time.Sleep(time.Hour)
		loadExpiring(t.Context(), repo, 0, 1)
		succeed(versa.Sweep(t.Context(), repo))
		loadExpiring(t.Context(), repo, 1, 1)
		wantError(t, repo.Close(), nil)
		if want := []versa.Operation{versa.OpCreate, versa.OpSweep, versa.OpSweep}; !slices.Equal(sweepers, want) {
			t.Errorf("saw sweeps by %q, want %q", sweepers, want)
		}
	})
}

func TestAnImportSweepsAndIsIntercepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []versa.Request
		repo := succeed(memory.New(t.Context(), versa.WithInterceptor(versa.Interceptor{
			Attempt: func(ctx context.Context, a *versa.Attempt, next func(context.Context) error) error {
				seen = append(seen, a.Request)
				return next(ctx)
			},
		})))
		time.Sleep(time.Hour)
		succeed(transfer.Import(t.Context(), repo, strings.NewReader(`{"partition":"p","id":"a","value":1}`), transfer.ImportOptions{}))
		if want := []versa.Request{versa.WriteRequest, versa.SweepRequest}; len(seen) < 2 || !slices.Equal(seen[len(seen)-2:], want) {
			t.Errorf("saw %q, want it to end in %q", seen, want)
		}
	})
}
