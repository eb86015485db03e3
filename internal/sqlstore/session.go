package sqlstore

import (
	"context"
	"log/slog"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// A Link is a backend's side of one session. Its Querier runs the caller's SQL.
// Its other methods are those of a [driver.Tx], and mark their errors.
type Link interface {
	Querier
	Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error)
	Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error)
	Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error)
	Begin(ctx context.Context) error
	// Admit refuses SQL of the caller's that would end the transaction, and reports any that might.
	Admit(query string) (mayCommit bool, err error)
	Commit(ctx context.Context) error
	// Close rolls back, and leaves nothing of the session to anyone else.
	Close()
	// Replayable reports whether a new transaction might get past an error of the caller's SQL.
	Replayable(err error) bool
	// Deadlocked reports whether an error undid the work, and left the connection usable.
	Deadlocked(err error) bool
}

// A Connect opens a session. It marks its errors.
type Connect func(ctx context.Context) (Link, error)

// A Connector is what a backend makes of the caller's session.
type Connector struct {
	Connect Connect
	Invalid error // why the session cannot be applied, or nil
}

// Sessions runs the caller's own SQL for one store.
type Sessions struct {
	Policy driver.PoolPolicy
	Logger *slog.Logger
}

// InTx runs fn in a transaction by [versa.RunTx].
func (s Sessions) InTx(ctx context.Context, r versa.Repository, by sqlpolicy.Borrower, c Connector, fn func(context.Context, *Tx, versa.Repository) error) error {
	if c.Invalid != nil {
		return Failure(versa.OpSQL, versa.ErrInvalid, c.Invalid)
	}
	begin := func(ctx context.Context) (*transaction, error) {
		h, err := s.hold(ctx, by, c.Connect.thenBegin, true)
		return &transaction{hold: h}, err
	}
	return versa.RunTx(ctx, r, begin, func(tx *transaction, inside versa.Repository) error {
		return tx.lend(func() error { return fn(tx.ctx, &Tx{statements{tx.hold, tx.admit}}, inside) })
	})
}

// WithConn runs fn in autocommit mode by [versa.RunOnce].
func (s Sessions) WithConn(ctx context.Context, r versa.Repository, by sqlpolicy.Borrower, c Connector, fn func(context.Context, *Conn) error) error {
	if c.Invalid != nil {
		return Failure(versa.OpSQL, versa.ErrInvalid, c.Invalid)
	}
	begin := func(ctx context.Context) (*hold, error) { return s.hold(ctx, by, c.Connect, false) }
	return versa.RunOnce(ctx, r, begin, func(h *hold) error {
		return h.lend(func() error { return fn(h.ctx, &Conn{statements{h, admitAll}}) })
	})
}

func (s Sessions) hold(ctx context.Context, by sqlpolicy.Borrower, connect Connect, inTx bool) (*hold, error) {
	limited, cancel := context.WithTimeout(ctx, s.Policy.WaitTimeout+retryPolicy(ctx).AttemptTimeout)
	defer cancel()
	link, err := connect(limited)
	if err != nil {
		return nil, err
	}
	h := &hold{link: link, inTx: inTx}
	h.mu.Lock() // the limit may pass at once
	defer h.mu.Unlock()
	h.ctx, h.stop = by.Watch(ctx, s.Policy.HoldLimit, s.Logger, h.giveUp)
	return h, nil
}

func retryPolicy(ctx context.Context) retry.Policy {
	policy, _ := retry.FromContext(ctx)
	return policy.Or(retry.Default())
}

func (connect Connect) thenBegin(ctx context.Context) (Link, error) {
	link, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := link.Begin(ctx); err != nil {
		link.Close()
		return nil, err
	}
	return link, nil
}

// Failure returns an error in the form that the core gives its own.
func Failure(op versa.Operation, kind, cause error) error {
	return &versa.Error{Op: op, Index: -1, Kind: kind, Err: cause}
}
