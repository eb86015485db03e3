package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/internal/txguard"
	"github.com/versa-store/versa/retry"
)

// waitForLock has the caller's statements wait for the file, which Versa's own do by themselves.
const waitForLock = "PRAGMA busy_timeout = 5000"

// A link is the connection of one session.
type link struct {
	*sql.Conn
	store    *store
	fileless bool // closing the connection would destroy the database
}

func (s *store) connector(db *sql.DB, session Session) sqlstore.Connector {
	return sqlstore.Connector{Invalid: session.validate(), Connect: func(ctx context.Context) (sqlstore.Link, error) {
		l := &link{store: s}
		err := whileBusy(ctx, func() (err error) {
			if l.Conn, err = sqlstore.Borrow(ctx, db, s.policy.WaitTimeout); err != nil {
				return err
			}
			if err = l.setUp(ctx, session); err != nil {
				l.Close()
			}
			return err
		})
		return l, s.classify(retry.Unapplied(err))
	}}
}

func (l *link) setUp(ctx context.Context, session Session) error {
	l.fileless = true // until shown otherwise; nothing has been changed yet
	fileless, err := hasNoFile(ctx, l.Conn)
	if err != nil {
		return err
	}
	if l.fileless = fileless; fileless {
		return session.needNoUndoing()
	}
	if err := sqlstore.Exec(ctx, l, waitForLock); err != nil {
		return err
	}
	return session.apply(ctx, l)
}

func (l *link) Begin(ctx context.Context) error {
	// Under a busy timeout the wait for the lock would not be the steady one of whileBusy.
	var timeout string
	err := l.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&timeout)
	if err == nil {
		err = whileBusy(ctx, func() error { return sqlstore.Exec(ctx, l, "PRAGMA busy_timeout = 0", beginWrite) })
	}
	if err == nil {
		err = sqlstore.Exec(ctx, l, "PRAGMA busy_timeout = "+timeout, sqlstore.SetSavepoint)
	}
	return l.store.classify(retry.Unapplied(err))
}

// Admit can tell all that commits by its text, since SQLite has no procedures.
func (l *link) Admit(query string) (mayCommit bool, err error) { return false, txguard.SQLite(query) }

func (l *link) Commit(ctx context.Context) error {
	switch err := sqlstore.Exec(ctx, l, sqlstore.ReleaseSavepoint); {
	case says(err, "no such savepoint"):
		return driver.ErrTxEnded
	case err != nil:
		return l.store.classify(retry.Unapplied(err))
	}
	return l.store.classify(sqlstore.Exec(ctx, l, commit))
}

func (l *link) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	rows, err := l.store.read(ctx, l, keys)
	return rows, l.store.classify(err)
}

func (l *link) Scan(ctx context.Context, r driver.Range) ([]driver.Row, string, error) {
	rows, next, err := l.store.table.Scan(ctx, l, r, l.store.read)
	return rows, next, l.store.classify(err)
}

func (l *link) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	results, err := outcome(len(swaps), l.write(ctx, swaps))
	return results, l.store.classify(err)
}

func (l *link) write(ctx context.Context, swaps []driver.Swap) error {
	if len(swaps) == 1 {
		return l.store.writeAll(ctx, l.Conn, swaps)
	}
	if err := sqlstore.Exec(ctx, l, "SAVEPOINT versa_write"); err != nil {
		return err
	}
	switch err := l.store.writeAll(ctx, l.Conn, swaps); {
	case errors.Is(err, errRefused):
		return cmp.Or(sqlstore.Exec(ctx, l, "ROLLBACK TO versa_write", "RELEASE versa_write"), errRefused)
	case err != nil:
		return err
	}
	return sqlstore.Exec(ctx, l, "RELEASE versa_write")
}

func (l *link) Replayable(err error) bool { return isBusy(err) }
func (l *link) Deadlocked(err error) bool { return isBusy(err) }

func (l *link) Close() {
	if rollBack(l.Conn); !l.fileless {
		sqlstore.Discard(l.Conn)
	}
	_ = l.Conn.Close()
}
