package sqlstore

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/versa-store/versa/retry"
)

// A Conn runs the caller's statements on one connection.
type Conn struct{ statements }

// Retry calls fn again, on this connection, while it returns a deadlock and the
// context's retry policy allows. A deadlock undoes the whole transaction, so fn must be
// one statement outside any, or else all of one.
func (c *Conn) Retry(ctx context.Context, fn func() error) error {
	return Repeat(ctx, fn, func(err error) error {
		if !c.deadlocked(err) {
			return nil
		}
		return err
	})
}

// Repeat calls fn until it succeeds, as often as the context's retry policy allows.
// transient returns a failure as the policy should see it, or nil if it stands.
func Repeat(ctx context.Context, fn func() error, transient func(error) error) error {
	for backoff := (retry.Backoff{Policy: retryPolicy(ctx)}); ; {
		err := fn()
		if err == nil {
			return nil
		}
		cause := transient(err)
		if cause == nil {
			return err
		}
		wait, ok := backoff.Next(cause)
		if !ok {
			return err
		}
		if err := retry.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (c *Conn) deadlocked(err error) bool {
	c.hold.mu.Lock()
	defer c.hold.mu.Unlock()
	return c.hold.link != nil && c.hold.link.Deadlocked(err)
}

// A Tx runs the caller's statements in one transaction. After any has failed, all do.
type Tx struct{ statements }

type statements struct {
	hold  *hold
	admit func(query string) error
}

func admitAll(string) error { return nil }

func (s statements) run(ctx context.Context, query string, send func(context.Context) error) error {
	return s.hold.run(ctx, func(ctx context.Context) error {
		if err := s.admit(query); err != nil {
			return err
		}
		err := send(ctx)
		s.hold.noteCallers(err)
		return err
	})
}

// ExecContext is that of [sql.Conn].
func (s statements) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	err = s.run(ctx, query, func(ctx context.Context) error {
		result, err = s.hold.link.ExecContext(ctx, query, args...)
		return err
	})
	return result, err
}

// QueryContext is that of [sql.Conn]. The rows must be closed before the next statement.
func (s statements) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	err = s.run(ctx, query, func(ctx context.Context) error {
		rows, err = s.hold.link.QueryContext(ctx, query, args...) //nolint:rowserrcheck // The hold checks.
		s.hold.rows = rows
		return err
	})
	return rows, err
}

// QueryRowContext is that of [sql.Conn].
func (s statements) QueryRowContext(ctx context.Context, query string, args ...any) *Row {
	rows, err := s.QueryContext(ctx, query, args...) //nolint:rowserrcheck // Scan checks.
	return &Row{s.hold, rows, err}
}

// A Row is like a [sql.Row], which would hide the server's errors from its transaction.
type Row struct {
	hold *hold
	rows *sql.Rows
	err  error
}

// Scan copies the first row into dest, or returns [sql.ErrNoRows].
func (r *Row) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	defer r.hold.closeRows()
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), sql.ErrNoRows)
	}
	if err := r.rows.Scan(dest...); err != nil {
		return err
	}
	for r.rows.Next() { // an error may follow the first row
	}
	return r.rows.Err()
}
