package versatest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/versatest"
)

var key = versa.Key{Partition: "shop", ID: "visits"}

func increment(n *int, _ versa.Version) error { *n++; return nil }

// adders add one to the record at key, each by another kind of call.
var adders = map[string]func(context.Context, versa.Repository) error{
	"update": func(ctx context.Context, r versa.Repository) error {
		_, err := versa.NewCollection[int](r).Upsert(ctx, key, increment)
		return err
	},
	"create": func(ctx context.Context, r versa.Repository) error {
		_, err := r.Create(ctx, key, []byte("1"))
		return err
	},
	"commit": func(ctx context.Context, r versa.Repository) error {
		_, err := r.Commit(ctx, []versa.Op{versa.CreateOp(key, []byte("1"))}, versa.IdempotencyKey("k"))
		return err
	},
	"transact": func(ctx context.Context, r versa.Repository) error {
		return versa.Transact(ctx, r, key.Partition, func(tx *versa.Tx) error {
			return versa.NewCollection[int](r).In(tx).Upsert(key.ID, func(n *int) error { *n++; return nil })
		})
	},
}

func count(t *testing.T, r versa.Repository) int {
	t.Helper()
	item, err := versa.NewCollection[int](r).Get(t.Context(), key)
	if err != nil && !errors.Is(err, versa.ErrNotFound) {
		t.Fatal(err)
	}
	return item.Value
}

func TestEachFaultOnEachKindOfCall(t *testing.T) {
	faults := map[string]struct {
		arm     func(*versatest.Repository)
		wantErr error
		want    int
	}{
		"failure":             {func(r *versatest.Repository) { r.FailNext(versa.ErrUnavailable) }, versa.ErrUnavailable, 0},
		"lost reply":          {(*versatest.Repository).LoseNextReply, nil, 1},
		"unknown, applied":    {func(r *versatest.Repository) { r.LoseNextOutcome(versatest.Applied) }, versa.ErrOutcomeUnknown, 1},
		"unknown, not at all": {func(r *versatest.Repository) { r.LoseNextOutcome(versatest.NotApplied) }, versa.ErrOutcomeUnknown, 0},
	}
	for faultName, fault := range faults {
		for callName, add := range adders {
			t.Run(faultName+"/"+callName, func(t *testing.T) {
				repo := versatest.New(t)
				tenant := versa.Namespace(repo, "tenant")
				fault.arm(repo)
				if err := add(t.Context(), tenant); !errors.Is(err, fault.wantErr) {
					t.Errorf("got %v, want %v", err, fault.wantErr)
				}
				if got := count(t, tenant); got != fault.want {
					t.Errorf("the count is %d, want %d", got, fault.want)
				}
			})
		}
	}
}

func TestLostReplyIsSettledByTheCore(t *testing.T) {
	settled := 0
	repo := versatest.New(t, versa.WithInterceptor(versa.Interceptor{
		Call: func(ctx context.Context, call *versa.Call, next func(context.Context) error) error {
			defer func() { settled += call.Settled }()
			return next(ctx)
		},
	}))
	repo.LoseNextReply()
	count(t, repo) // a read leaves the fault waiting
	if err := adders["update"](t.Context(), repo); err != nil || settled != 1 {
		t.Errorf("got %v with %d writes settled, want one", err, settled)
	}
}

func TestFaultsHappenInOrder(t *testing.T) {
	repo := versatest.New(t)
	repo.FailNext(versa.ErrDenied)
	repo.FailNext(versa.ErrUnavailable)
	for _, want := range []error{versa.ErrDenied, versa.ErrUnavailable, versa.ErrNotFound} {
		_, err := repo.Get(t.Context(), key)
		if e, ok := errors.AsType[*versa.Error](err); !ok || !errors.Is(e, want) || e.Key != key || e.Op != versa.OpGet {
			t.Errorf("got %v, want %v with the operation and key", err, want)
		}
	}
}

func TestAnotherWriterGetsInFirst(t *testing.T) {
	repo := versatest.New(t)
	counters := versa.NewCollection[int](repo)

	repo.BeforeNextWrite(func() { _, _ = counters.Put(t.Context(), key, 10) })
	item, err := counters.Upsert(t.Context(), key, increment)
	if err != nil || item.Value != 11 {
		t.Errorf("got %d and %v, want 11", item.Value, err)
	}
}

func TestRetryAfterAnUnknownOutcomeCountsOnce(t *testing.T) {
	for _, fate := range []versatest.Fate{versatest.Applied, versatest.NotApplied} {
		repo := versatest.New(t)
		counters := versa.NewCollection[int](repo)

		repo.LoseNextOutcome(fate)
		_, err := counters.Upsert(t.Context(), key, increment, versa.IdempotencyKey("visit-1"))
		if !errors.Is(err, versa.ErrOutcomeUnknown) {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
		item, err := counters.Upsert(t.Context(), key, increment, versa.IdempotencyKey("visit-1"))
		if err != nil || item.Value != 1 {
			t.Errorf("got %d and %v, want 1", item.Value, err)
		}
	}
}

func TestAnAppliedCreateGetsPastADeadRecord(t *testing.T) {
	repo := versatest.New(t, versa.WithCreate())
	if _, err := repo.Create(t.Context(), key, []byte("1"), versa.TTL(time.Minute)); err != nil {
		t.Fatal(err)
	}
	repo.Advance(time.Minute)
	repo.LoseNextOutcome(versatest.Applied)
	if _, err := repo.Create(t.Context(), key, []byte("2")); !errors.Is(err, versa.ErrOutcomeUnknown) {
		t.Fatalf("got %v, want an unknown outcome", err)
	}
	if rec, err := repo.Get(t.Context(), key); string(rec.Value) != "2" {
		t.Errorf("got %s and %v, want 2", rec.Value, err)
	}
}

func TestSessionExpires(t *testing.T) {
	repo := versatest.New(t)
	sessions := versa.NewCollection[string](repo)
	if _, err := sessions.Create(t.Context(), key, "ada", versa.TTL(time.Hour)); err != nil {
		t.Fatal(err)
	}

	repo.Advance(time.Hour)
	if _, err := sessions.Get(t.Context(), key); !errors.Is(err, versa.ErrNotFound) {
		t.Errorf("got %v, want the session to have expired", err)
	}
}

func TestClockDatesRecords(t *testing.T) {
	repo, when := versatest.New(t), time.Date(2040, 2, 29, 0, 0, 0, 0, time.UTC)
	repo.SetTime(when)
	item, err := versa.NewCollection[int](repo).Upsert(t.Context(), key, increment)
	if err != nil || !item.UpdatedAt.Equal(when) || !repo.Now().Equal(when) {
		t.Errorf("got %v and %v, want %v", item.UpdatedAt, err, when)
	}
}

type recorder struct {
	testing.TB
	cleanup func()
	failure string
}

func (r *recorder) Cleanup(fn func())                 { r.cleanup = fn }
func (r *recorder) Errorf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }

func TestFaultThatNeverHappensFailsTheTest(t *testing.T) {
	inner := &recorder{TB: t}
	repo := versatest.New(inner)
	repo.LoseNextReply()
	inner.cleanup()
	if want := "versatest: the test ended before 1 of its faults happened"; inner.failure != want {
		t.Errorf("got %q, want %q", inner.failure, want)
	}
	if _, err := repo.Get(t.Context(), key); !errors.Is(err, versa.ErrClosed) {
		t.Errorf("after the test, got %v, want ErrClosed", err)
	}
}
