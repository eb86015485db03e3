// Package sqlsession lends one connection to a caller's own SQL, on every SQL backend.
//
// A backend supplies a [Conn], which knows its server's statements and errors. The
// [Session] around it keeps the rules. It lets one statement through at a time, and none
// after the function has returned. In a transaction, it remembers the first failure
// and refuses all that follows, so that a function which ignores an error cannot commit
// half of its work. And it takes the connection back from a function that holds it too long.
package sqlsession

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A Conn is a backend's side of one session. It marks its errors as a [driver.Store] does.
type Conn interface {
	Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error)
	Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error)
	Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error)
	// Begin starts a transaction, and Commit ends it. Commit returns [driver.ErrTxEnded] if it is gone.
	Begin(ctx context.Context) error
	Commit(ctx context.Context) error
	// Admit refuses SQL of the caller's that would end the transaction, and reports any that might.
	Admit(sql string) (mayCommit bool, err error)
	// Review follows each of the caller's statements. It returns the transaction's failure,
	// marked permanent unless a new transaction might succeed, or nil if it can go on.
	Review(err error) error
	// Close rolls back, and leaves nothing of the session to the connection's next user.
	Close()
}

// A Reclaimer is a [Conn] whose rows and Close are not safe beside the caller's function.
type Reclaimer interface {
	// Reclaim breaks the connection, from another goroutine. Close follows once the function has returned.
	Reclaim()
}

// A Source gives sessions their connections.
type Source[C Conn] struct {
	Repository versa.Repository
	Policy     driver.PoolPolicy
	Logger     *slog.Logger
	Connect    func(context.Context) (C, error)
}

// Invalid is the error with which Connect refuses a session's role or settings.
func Invalid(cause error) error {
	return retry.Mark(fmt.Errorf("%w: %w", versa.ErrInvalid, cause), retry.Permanent)
}

// InTx runs fn in a transaction that commits exactly once. It must be called by the method that users call.
func (src Source[C]) InTx(ctx context.Context, fn func(context.Context, *Session, C, versa.Repository) error) error {
	return versa.RunTx(ctx, src.Repository, src.beginTx(borrower()), func(tx Tx, inside versa.Repository) error {
		return tx.lend(func(ctx context.Context) error { return fn(ctx, tx.Session, tx.conn.(C), inside) })
	})
}

// OnceInTx runs fn in a transaction, and never again. It must be called by the method that users call.
func (src Source[C]) OnceInTx(ctx context.Context, fn func(context.Context, *Session, C) error) error {
	return versa.RunOnce(ctx, src.Repository, src.beginTx(borrower()), func(tx Tx) error {
		return tx.lend(func(ctx context.Context) error { return fn(ctx, tx.Session, tx.conn.(C)) })
	})
}

// Once is [Source.OnceInTx] in autocommit mode.
func (src Source[C]) Once(ctx context.Context, fn func(context.Context, *Session, C) error) error {
	by := borrower()
	open := func(ctx context.Context) (*Session, error) { return src.open(ctx, by, false) }
	return versa.RunOnce(ctx, src.Repository, open, func(s *Session) error {
		return s.lend(func(ctx context.Context) error { return fn(ctx, s, s.conn.(C)) })
	})
}

// borrower returns the place in the user's code that asked for a connection.
func borrower() string {
	_, file, line, _ := runtime.Caller(3)
	return fmt.Sprintf("%s:%d", file, line)
}

func (src Source[C]) beginTx(borrower string) func(context.Context) (Tx, error) {
	return func(ctx context.Context) (Tx, error) {
		s, err := src.open(ctx, borrower, true)
		return Tx{s}, err
	}
}

func (src Source[C]) open(ctx context.Context, borrower string, inTx bool) (*Session, error) {
	limited, cancel := context.WithTimeout(ctx, src.Policy.WaitTimeout+retryPolicy(ctx).AttemptTimeout)
	defer cancel()
	conn, err := src.Connect(limited)
	if err == nil && inTx {
		if err = conn.Begin(limited); err != nil {
			conn.Close()
		}
	}
	return &Session{conn: conn, ctx: ctx, inTx: inTx, borrower: borrower, limit: src.Policy.HoldLimit, logger: src.Logger}, err
}

func retryPolicy(ctx context.Context) retry.Policy {
	policy, _ := retry.FromContext(ctx)
	return policy.Or(retry.Default())
}

// Repeat calls fn again, as often as the context's retry policy allows, for as long as its error is transient.
func Repeat(ctx context.Context, fn func() error, transient func(error) bool) error {
	for backoff := (retry.Backoff{Policy: retryPolicy(ctx)}); ; {
		err := fn()
		if err == nil || !transient(err) {
			return err
		}
		wait, ok := backoff.Next(retry.Mark(err, retry.NotApplied))
		if !ok {
			return err
		}
		if err := retry.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// A Tx is a Session as the core sees its transaction: a [driver.Tx].
type Tx struct{ *Session }

func (t Tx) Read(ctx context.Context, keys []driver.Key) (rows []driver.Row, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		rows, err = t.conn.Read(ctx, keys)
		return t.fail(err)
	})
	return rows, err
}

func (t Tx) Write(ctx context.Context, swaps []driver.Swap) (results []driver.Result, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		results, err = t.conn.Write(ctx, swaps)
		return t.fail(err)
	})
	return results, err
}

func (t Tx) Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		if rows, next, err = t.conn.Scan(ctx, r); errors.Is(err, driver.ErrBadToken) {
			return err
		}
		return t.fail(err)
	})
	return rows, next, err
}

func (t Tx) Commit(ctx context.Context) error {
	return t.run(ctx, func(ctx context.Context) error {
		err := t.conn.Commit(ctx)
		t.ended = true
		_ = t.fail(err) // what that returns says "not applied", which a COMMIT may have been
		return err
	})
}

// Limits is not asked of a transaction, which has those of its store.
func (Tx) Limits() driver.Limits { return driver.Limits{} }
