package sqlstore

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/versa-store/versa/internal/sqlsession"
	"github.com/versa-store/versa/retry"
)

// A session's Begin sets a savepoint, and its Commit first releases that, to see that the transaction is still open.
const (
	SetSavepoint     = "SAVEPOINT versa_transaction"
	ReleaseSavepoint = "RELEASE SAVEPOINT versa_transaction"
)

// Review is [sqlsession.Conn.Review] where every error fails the transaction.
func Review(err error, replayable func(error) bool) error {
	if err != nil && replayable(err) {
		return retry.Mark(err, retry.NotApplied)
	}
	return retry.Mark(err, retry.Permanent)
}

// A Tx runs the caller's statements, one at a time. In a transaction, after any has failed, all do.
type Tx struct {
	session *sqlsession.Session
	conn    *sql.Conn
}

// NewTx returns the statements of a session over conn.
func NewTx(s *sqlsession.Session, conn *sql.Conn) *Tx { return &Tx{s, conn} }

// A Conn runs the caller's statements in autocommit mode.
type Conn struct {
	Tx
	deadlocked func(error) bool
}

// NewConn also takes the test for an error that undid the work, and left the connection usable.
func NewConn(s *sqlsession.Session, conn *sql.Conn, deadlocked func(error) bool) *Conn {
	return &Conn{Tx{s, conn}, deadlocked}
}

// Retry calls fn again, on this connection, while it returns a deadlock and the
// context's retry policy allows. A deadlock undoes the whole transaction, so fn must be
// one statement outside any, or else all of one.
func (c *Conn) Retry(ctx context.Context, fn func() error) error {
	return sqlsession.Repeat(ctx, fn, c.deadlocked)
}

// ExecContext is that of [sql.Conn].
func (t *Tx) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	err = t.session.Run(ctx, query, func(ctx context.Context) (*sqlsession.Rows, error) {
		result, err = t.conn.ExecContext(ctx, query, args...)
		return nil, err
	})
	return result, err
}

// QueryContext is that of [sql.Conn]. The rows must be closed before the next statement.
func (t *Tx) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	err = t.session.Run(ctx, query, func(ctx context.Context) (*sqlsession.Rows, error) {
		rows, err = t.conn.QueryContext(ctx, query, args...) //nolint:rowserrcheck // Close checks.
		return &sqlsession.Rows{
			Open:  func() bool { _, closed := rows.Columns(); return closed == nil },
			Close: func() error { return cmp.Or(rows.Close(), rows.Err()) },
		}, err
	})
	return rows, err
}

// QueryRowContext is that of [sql.Conn].
func (t *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *Row {
	rows, err := t.QueryContext(ctx, query, args...) //nolint:rowserrcheck // Scan checks.
	return &Row{t.session, rows, err}
}

// A Row is like a [sql.Row], which would hide the server's errors from its transaction.
type Row struct {
	session *sqlsession.Session
	rows    *sql.Rows
	err     error
}

// Scan copies the first row into dest, or returns [sql.ErrNoRows].
func (r *Row) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	defer r.session.CloseRows()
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
