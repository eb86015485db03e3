package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
)

var keyA, keyB = versa.Key{Partition: "p", ID: "a"}, versa.Key{Partition: "p", ID: "b"}

func create(ctx context.Context, r versa.Repository, key versa.Key) error {
	_, err := r.Create(ctx, key, []byte("1"))
	return err
}

func wantAbsent(t *testing.T, r versa.Repository, key versa.Key) {
	t.Helper()
	if _, err := r.Get(t.Context(), key); !errors.Is(err, versa.ErrNotFound) {
		t.Fatalf("got %v, want ErrNotFound", err)
	}
}

func TestInTxSeesItsWritesAndSurvivesRefusals(t *testing.T) {
	onEach(t, func(t *testing.T, x target) {
		ok(t, x.inTx(t.Context(), func(ctx context.Context, tx *sqlstore.Tx, repo versa.Repository) error {
			ok(t, create(ctx, repo, keyB))
			wantAbsent(t, x, keyB)
			_, err := repo.Commit(ctx, []versa.Op{versa.CreateOp(keyA, []byte("1")), versa.CreateOp(keyB, []byte("1"))})
			if !errors.Is(err, versa.ErrExists) {
				t.Errorf("got %v, want ErrExists", err)
			}
			if err := tx.QueryRowContext(ctx, "SELECT 1 FROM "+x.table+" WHERE kind = ?", 9).Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
				t.Errorf("got %v, want ErrNoRows", err)
			}
			page, err := repo.List(ctx, versa.Query{Partition: "p"})
			if len(page.Records) != 1 {
				t.Errorf("listed %d records, want 1", len(page.Records))
			}
			return err
		}))
		wantAbsent(t, x, keyA)
		_, err := x.Get(t.Context(), keyB)
		ok(t, err)
	})
}

func TestInTxCommitsNothingAfter(t *testing.T) {
	errMine := errors.New("mine")
	onEach(t, func(t *testing.T, x target) {
		for want, mishap := range map[string]func(context.Context, *sqlstore.Tx) error{
			"mine":  func(context.Context, *sqlstore.Tx) error { return errMine },
			"panic": func(context.Context, *sqlstore.Tx) error { panic("panic") },
			"missing_table": func(ctx context.Context, tx *sqlstore.Tx) error {
				_, _ = tx.ExecContext(ctx, "DELETE FROM missing_table")
				if _, err := tx.ExecContext(ctx, "COMMIT"); err == nil {
					t.Error("a statement ran after one had failed")
				}
				return nil
			},
			"still open": func(ctx context.Context, tx *sqlstore.Tx) error {
				_, _ = tx.QueryContext(ctx, "SELECT 1") //nolint:rowserrcheck // That is the mishap.
				_, _ = tx.ExecContext(ctx, "SELECT 1")
				return nil
			},
			"would end the transaction": func(ctx context.Context, tx *sqlstore.Tx) error {
				_, err := tx.ExecContext(ctx, "ROLLBACK")
				return err
			},
		} {
			runs := 0
			err := recovered(func() error {
				return x.inTx(t.Context(), func(ctx context.Context, tx *sqlstore.Tx, repo versa.Repository) error {
					runs++
					ok(t, create(ctx, repo, keyA))
					return mishap(ctx, tx)
				})
			})
			if err == nil || !strings.Contains(err.Error(), want) || runs != 1 {
				t.Errorf("got %v after %d runs, want %q after one", err, runs, want)
			}
			wantAbsent(t, x, keyA)
			if stats := versa.StatsOf(x).PoolStats; stats.Open != stats.Idle {
				t.Errorf("%s: a connection is still out: %+v", want, stats)
			}
		}
	})
}

func recovered(fn func() error) (err error) {
	defer func() {
		if text, panicked := recover().(string); panicked {
			err = errors.New(text)
		}
	}()
	return fn()
}

func TestSessionLeavesNothingBehind(t *testing.T) {
	onEach(t, func(t *testing.T, x target) {
		ok(t, create(t.Context(), x, keyA))
		var leaked *sqlstore.Conn
		for range 2 {
			ok(t, x.withConn(t.Context(), func(ctx context.Context, conn *sqlstore.Conn) error {
				leaked = conn
				ok(t, sqlstore.Exec(ctx, conn, "CREATE TEMPORARY TABLE scratch (n INT)", "BEGIN", "DELETE FROM "+x.table))
				_, err := conn.QueryContext(ctx, "SELECT 1") //nolint:rowserrcheck // Left open on purpose.
				return err
			}))
		}
		if _, err := leaked.ExecContext(t.Context(), "COMMIT"); err == nil || !strings.Contains(err.Error(), "after its function") {
			t.Errorf("a connection that was kept gave %v", err)
		}
		if err := create(t.Context(), x, keyA); !errors.Is(err, versa.ErrExists) {
			t.Fatalf("got %v, want ErrExists", err)
		}
	}, versa.WithPool(versa.PoolPolicy{MaxOpen: 1}))
}

type lockedText struct {
	sync.Mutex
	text string
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	l.text += string(p)
	return len(p), nil
}

func TestConnectionHeldTooLongIsReclaimed(t *testing.T) {
	var log lockedText
	onEach(t, func(t *testing.T, x target) {
		err := x.inTx(t.Context(), func(ctx context.Context, _ *sqlstore.Tx, repo versa.Repository) error {
			_ = create(ctx, repo, keyA) // on a slow machine the limit may come first
			<-ctx.Done()
			ok(t, create(t.Context(), x, keyA)) // needs both the connection and the lock
			return nil
		})
		log.Lock()
		defer log.Unlock()
		if !errors.Is(err, sqlpolicy.ErrHeldTooLong) || !strings.Contains(err.Error(), "setup_test.go") || !strings.Contains(log.text, "setup_test.go") {
			t.Fatalf("got %v and the log %q; want ErrHeldTooLong, and the borrower in both", err, log.text)
		}
	}, versa.WithPool(versa.PoolPolicy{MaxOpen: 1, HoldLimit: 200 * time.Millisecond}), versa.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
}
