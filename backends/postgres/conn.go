package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

// A Tx runs the caller's SQL inside [Repository.InTx]. Its methods are those of
// pgx, so code from sqlc takes it. After an error from the server they all return that error.
type Tx struct{ querier }

// A Conn runs the caller's SQL inside [Repository.WithConn]. Its methods are
// those of pgx, so code from sqlc takes it. An error from the server fails the
// whole transaction, unless it comes within [Conn.Savepoint] or [Conn.Retry].
type Conn struct{ querier }

// Savepoint runs fn, and if that fails undoes its statements and returns its
// error. The transaction can then go on. Savepoints may be nested.
func (c *Conn) Savepoint(ctx context.Context, fn func() error) error {
	if _, err := c.Exec(ctx, "SAVEPOINT versa"); err != nil {
		return err
	}
	err := fn()
	c.t.closeRows()
	if err == nil {
		if _, err = c.Exec(ctx, "RELEASE SAVEPOINT versa"); err == nil {
			return nil
		}
	}
	c.t.rollBackToSavepoint()
	return err
}

// Retry is [Conn.Savepoint], and runs fn again on the same connection after a
// deadlock or a lock timeout, as the context's retry policy or the default one
// allows. Only the locks that fn took are freed in between, so it should hold
// all the statements that can deadlock.
func (c *Conn) Retry(ctx context.Context, fn func() error) error {
	return sqlstore.Repeat(ctx, func() error { return c.Savepoint(ctx, fn) }, func(err error) error {
		if !hasPrefix(codeOf(err), deadlockDetected, lockNotAvailable) || c.t.Failure() != nil {
			return nil
		}
		return retry.Mark(err, retry.NotApplied)
	})
}

// rollBackToSavepoint forgets the transaction's failure if it undoes it, and otherwise leaves it failed.
func (t *transaction) rollBackToSavepoint() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended || t.reclaimed.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, upkeepTimeout)
	defer cancel()
	if err := t.conn.Exec(ctx, "ROLLBACK TO SAVEPOINT versa; RELEASE SAVEPOINT versa").Close(); err != nil {
		_ = t.fail(retry.Mark(err, retry.Permanent))
		return
	}
	t.failure = nil
}

// A querier passes statements to pgx, and lets their transaction see how they end.
type querier struct{ t *transaction }

// Exec runs a statement.
func (q querier) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = q.t.use(func() (err error) {
		if err := q.t.admit(sql); err != nil {
			return err
		}
		tag, err = q.t.conn.pgx.Exec(ctx, sql, q.t.admitRewritten(args)...)
		return q.t.note(tag, err)
	})
	return tag, err
}

// CopyFrom loads rows into a table, and returns how many.
func (q querier) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = q.t.use(func() (err error) {
		q.t.opaque = false
		n, err = q.t.conn.pgx.CopyFrom(ctx, table, columns, source)
		return q.t.note(pgconn.CommandTag{}, err)
	})
	return n, err
}

// Query runs a query. Its rows must be closed, or read to their end, before the
// next statement. As in pgx they are never nil, and repeat the error.
func (q querier) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	var result pgx.Rows
	err := q.t.use(func() error {
		if err := q.t.admit(sql); err != nil {
			return err
		}
		rows, err := q.t.conn.pgx.Query(ctx, sql, q.t.admitRewritten(args)...)
		if err != nil {
			rows.Close()
			return q.t.note(pgconn.CommandTag{}, err)
		}
		result = &watchedRows{Rows: rows, t: q.t}
		q.t.rows = result
		return nil
	})
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	return result, nil
}

// QueryRow runs a query for one row. Any error comes from Scan, as [pgx.ErrNoRows] if there is none.
func (q querier) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := q.Query(ctx, sql, args...)
	return firstRow{rows}
}

type firstRow struct{ rows pgx.Rows }

func (r firstRow) Scan(dest ...any) error {
	_, err := pgx.CollectOneRow(r.rows, func(row pgx.CollectableRow) (struct{}, error) { return struct{}{}, row.Scan(dest...) })
	return err
}

// watchedRows report to their transaction an error that comes after the first row.
type watchedRows struct {
	pgx.Rows
	t      *transaction
	closed bool
}

func (r *watchedRows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *watchedRows) Close() {
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	if !r.closed {
		r.closed = true
		r.Rows.Close()
		_ = r.t.note(r.CommandTag(), r.Err())
	}
}
