package sqlsession

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// A fakeConn admits every statement, and reviews each with the same result.
type fakeConn struct {
	Conn
	review error
}

func (fakeConn) Admit(string) (bool, error)   { return false, nil }
func (c fakeConn) Review(error) error         { return c.review }
func (fakeConn) Commit(context.Context) error { return nil }
func (fakeConn) Close()                       {}

func begin(t *testing.T, conn Conn) Tx {
	return Tx{&Session{conn: conn, ctx: t.Context(), inTx: true, limit: time.Second, logger: slog.New(slog.DiscardHandler)}}
}

// A backend may give its connection back as it commits, so a goroutine that outlives the function must not reach it.
func TestNothingIsSentAfterCommit(t *testing.T) {
	tx, sent := begin(t, fakeConn{}), 0
	if err := tx.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	err := tx.Run(t.Context(), "INSERT", func(context.Context) (*Rows, error) { sent++; return &Rows{}, errors.ErrUnsupported })
	tx.Recover(func() error { sent++; return nil })
	if sent > 0 || !errors.Is(err, versa.ErrClosed) {
		t.Errorf("%d statements were sent, and the first returned %v", sent, err)
	}
}

func TestTheHoldLimitDoesNotHideThatTheCallersSQLMayHaveCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tx := begin(t, fakeConn{review: driver.ErrTxEnded})
		err := tx.lend(func(ctx context.Context) error {
			defer time.Sleep(time.Minute)
			return tx.Run(ctx, "finish", func(context.Context) (*Rows, error) { return nil, errors.ErrUnsupported })
		})
		if closed := tx.Close(); !errors.Is(err, sqlpolicy.ErrHeldTooLong) || !errors.Is(closed, driver.ErrTxEnded) {
			t.Errorf("got %v, and then %v", err, closed)
		}
	})
}
