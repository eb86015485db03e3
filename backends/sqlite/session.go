package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlsession"
	"github.com/versa-store/versa/internal/sqlstore"
)

// A Session is what a connection is given before a function runs on it.
type Session struct {
	Role     string            // must be empty: SQLite has no roles
	Settings map[string]string // pragmas, such as foreign_keys
}

type (
	// A Conn has the ExecContext, QueryContext and QueryRowContext of a sql.Conn,
	// for one statement at a time, until its function returns.
	//
	// Its Retry(ctx, fn) calls fn again on the same connection while that finds the
	// file locked. fn must be one statement outside any transaction, or else all of one.
	Conn = sqlstore.Conn

	// A Tx has the ExecContext, QueryContext and QueryRowContext of a sql.Tx, for
	// one statement at a time. Once SQLite has refused one, it refuses all.
	Tx = sqlstore.Tx

	// A Row is what QueryRowContext returns. It has the Scan of a sql.Row.
	Row = sqlstore.Row
)

// ErrHeldTooLong is in the error of a function that outlasted pool_hold_limit.
var ErrHeldTooLong = sqlpolicy.ErrHeldTooLong

// WithConn runs fn once, on one connection with the session applied. The
// connection is then closed, which also rolls back a transaction that fn left
// open. One held past pool_hold_limit is closed under fn.
func (r *Repository) WithConn(ctx context.Context, session Session, fn func(ctx context.Context, conn *Conn) error) error {
	return r.source(r.store.readers, session).Once(ctx, func(ctx context.Context, s *sqlsession.Session, c *sessionConn) error {
		return fn(ctx, sqlstore.NewConn(s, c.Conn, isBusy))
	})
}

// InTx runs fn in a transaction, and commits if it returns nil. The writes of
// repo are part of that transaction. fn may run again after a transient failure;
// it is committed at most once. SQL that would end the transaction is [versa.ErrInvalid].
//
// All other writes to the file wait meanwhile, so fn must write only through tx and repo.
func (r *Repository) InTx(ctx context.Context, session Session, fn func(ctx context.Context, tx *Tx, repo versa.Repository) error) error {
	return r.source(r.store.writer, session).InTx(ctx, func(ctx context.Context, s *sqlsession.Session, c *sessionConn, repo versa.Repository) error {
		return fn(ctx, sqlstore.NewTx(s, c.Conn), repo)
	})
}

func (r *Repository) source(db *sql.DB, session Session) sqlsession.Source[*sessionConn] {
	connect := func(ctx context.Context) (*sessionConn, error) { return r.store.openSession(ctx, db, session) }
	return sqlsession.Source[*sessionConn]{Repository: r.Repository, Policy: r.store.policy, Logger: r.store.logger, Connect: connect}
}

var pragmaName = regexp.MustCompile(`^\w{1,64}$`)

func (s Session) validate() error {
	if s.Role != "" {
		return errors.New("SQLite has no roles; leave Role empty")
	}
	for name, value := range s.Settings {
		if !pragmaName.MatchString(name) || strings.ContainsRune(value, 0) {
			return fmt.Errorf("the setting %.80q must be a pragma's name, such as foreign_keys, and its value hold no NUL", name)
		}
	}
	return nil
}

// apply first makes sure of each name, since SQLite ignores a pragma that it does not know.
func (s Session) apply(ctx context.Context, q sqlstore.Querier) error {
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		known := false
		err := sqlstore.Each(ctx, q, "SELECT 1 FROM pragma_pragma_list WHERE name = lower(?)", []any{name}, []any{&known}, func() {})
		if err == nil && !known {
			return sqlsession.Invalid(fmt.Errorf("SQLite has no pragma %s", name))
		}
		if err == nil {
			err = sqlstore.Exec(ctx, q, "PRAGMA "+name+" = '"+strings.ReplaceAll(s.Settings[name], "'", "''")+"'")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s Session) needNoUndoing() error {
	if len(s.Settings) == 0 {
		return nil
	}
	return sqlsession.Invalid(errors.New("a database in memory keeps its connection, so settings could not be undone; put them in its DSN"))
}
