package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlsession"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/internal/txguard"
	"github.com/versa-store/versa/retry"
)

// waitForLock has the caller's statements wait for the file, which Versa's own do by themselves.
const waitForLock = "PRAGMA busy_timeout = 5000"

// A sessionConn is the connection of one session.
type sessionConn struct {
	*sql.Conn
	store    *store
	fileless bool // closing the connection would destroy the database
}

func (s *store) openSession(ctx context.Context, db *sql.DB, session Session) (*sessionConn, error) {
	if err := session.validate(); err != nil {
		return nil, sqlsession.Invalid(err)
	}
	c := &sessionConn{store: s}
	err := whileBusy(ctx, func() (err error) {
		if c.Conn, err = sqlstore.Borrow(ctx, db, s.policy.WaitTimeout); err != nil {
			return err
		}
		if err = c.setUp(ctx, session); err != nil {
			c.Close()
		}
		return err
	})
	return c, s.classify(retry.Unapplied(err))
}

func (c *sessionConn) setUp(ctx context.Context, session Session) error {
	c.fileless = true // until shown otherwise; nothing has been changed yet
	fileless, err := hasNoFile(ctx, c.Conn)
	if err != nil {
		return err
	}
	if c.fileless = fileless; fileless {
		return session.needNoUndoing()
	}
	if err := sqlstore.Exec(ctx, c, waitForLock); err != nil {
		return err
	}
	return session.apply(ctx, c)
}

func (c *sessionConn) Begin(ctx context.Context) error {
	// Under a busy timeout the wait for the lock would not be the steady one of whileBusy.
	var timeout string
	err := c.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&timeout)
	if err == nil {
		err = whileBusy(ctx, func() error { return sqlstore.Exec(ctx, c, "PRAGMA busy_timeout = 0", beginWrite) })
	}
	if err == nil {
		err = sqlstore.Exec(ctx, c, "PRAGMA busy_timeout = "+timeout, sqlstore.SetSavepoint)
	}
	return c.store.classify(retry.Unapplied(err))
}

// Admit can tell all that commits by its text, since SQLite has no procedures.
func (c *sessionConn) Admit(query string) (mayCommit bool, err error) {
	return false, txguard.SQLite(query)
}

func (c *sessionConn) Commit(ctx context.Context) error {
	switch err := sqlstore.Exec(ctx, c, sqlstore.ReleaseSavepoint); {
	case says(err, "no such savepoint"):
		return driver.ErrTxEnded
	case err != nil:
		return c.store.classify(retry.Unapplied(err))
	}
	return c.store.classify(sqlstore.Exec(ctx, c, commit))
}

func (c *sessionConn) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	rows, err := c.store.read(ctx, c, keys)
	return rows, c.store.classify(err)
}

func (c *sessionConn) Scan(ctx context.Context, r driver.Range) ([]driver.Row, string, error) {
	rows, next, err := c.store.table.Scan(ctx, c, r, c.store.read)
	return rows, next, c.store.classify(err)
}

func (c *sessionConn) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	results, err := sqlstore.Outcome(len(swaps), c.write(ctx, swaps))
	return results, c.store.classify(err)
}

func (c *sessionConn) write(ctx context.Context, swaps []driver.Swap) error {
	if len(swaps) == 1 {
		return c.store.writeAll(ctx, c.Conn, swaps)
	}
	if err := sqlstore.Exec(ctx, c, "SAVEPOINT versa_write"); err != nil {
		return err
	}
	switch err := c.store.writeAll(ctx, c.Conn, swaps); {
	case errors.Is(err, sqlstore.ErrRefused):
		return cmp.Or(sqlstore.Exec(ctx, c, "ROLLBACK TO versa_write", "RELEASE versa_write"), sqlstore.ErrRefused)
	case err != nil:
		return err
	}
	return sqlstore.Exec(ctx, c, "RELEASE versa_write")
}

func (c *sessionConn) Review(err error) error { return sqlstore.Review(err, isBusy) }

func (c *sessionConn) Close() {
	if rollBack(c.Conn); !c.fileless {
		sqlstore.Discard(c.Conn)
	}
	_ = c.Conn.Close()
}
