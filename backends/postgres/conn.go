package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/internal/sqlsession"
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
	c.session.CloseRows()
	if err == nil {
		if _, err = c.Exec(ctx, "RELEASE SAVEPOINT versa"); err == nil {
			return nil
		}
	}
	c.session.Recover(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
		defer cancel()
		return c.t.conn.Exec(ctx, "ROLLBACK TO SAVEPOINT versa; RELEASE SAVEPOINT versa").Close()
	})
	return err
}

// Retry is [Conn.Savepoint], and runs fn again on the same connection after a
// deadlock or a lock timeout, as the context's retry policy or the default one
// allows. Only the locks that fn took are freed in between, so it should hold
// all the statements that can deadlock.
func (c *Conn) Retry(ctx context.Context, fn func() error) error {
	return sqlsession.Repeat(ctx, func() error { return c.Savepoint(ctx, fn) }, func(err error) bool {
		return hasPrefix(codeOf(err), deadlockDetected, lockNotAvailable) && c.session.Failure() == nil
	})
}

// A querier passes statements to pgx, through their session.
type querier struct {
	session *sqlsession.Session
	t       *transaction
}

// Exec runs a statement.
func (q querier) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = q.session.Run(ctx, sql, func(ctx context.Context) (*sqlsession.Rows, error) {
		tag, err = q.t.conn.pgx.Exec(ctx, sql, q.t.admitRewritten(args)...)
		q.t.tag = tag
		return nil, err
	})
	return tag, err
}

// CopyFrom loads rows into a table, and returns how many.
func (q querier) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = q.session.Run(ctx, "COPY t FROM STDIN", func(ctx context.Context) (*sqlsession.Rows, error) {
		n, err = q.t.conn.pgx.CopyFrom(ctx, table, columns, source)
		return nil, err
	})
	return n, err
}

// Query runs a query. Its rows must be closed, or read to their end, before the
// next statement. As in pgx they are never nil, and repeat the error.
func (q querier) Query(ctx context.Context, sql string, args ...any) (rows pgx.Rows, err error) {
	err = q.session.Run(ctx, sql, func(ctx context.Context) (*sqlsession.Rows, error) {
		if rows, err = q.t.conn.pgx.Query(ctx, sql, q.t.admitRewritten(args)...); err != nil {
			rows.Close()
		}
		return &sqlsession.Rows{Open: q.t.conn.IsBusy, Close: func() error {
			rows.Close()
			q.t.tag = rows.CommandTag()
			return rows.Err()
		}}, err
	})
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	return rows, nil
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
