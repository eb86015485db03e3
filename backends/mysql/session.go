package mysql

import (
	"context"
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
	Role string // as in SET ROLE; empty: the user's default roles
	// Settings are session variables such as time_zone, and user variables such as @tenant.
	Settings map[string]string
}

type (
	// A Conn has the ExecContext, QueryContext and QueryRowContext of a sql.Conn,
	// for one statement at a time, until its function returns.
	//
	// Its Retry(ctx, fn) calls fn again on the same connection while that returns
	// a deadlock. A deadlock undoes the whole transaction, so fn must be one
	// statement outside any, or else all of one.
	Conn = sqlstore.Conn

	// A Tx has the ExecContext, QueryContext and QueryRowContext of a sql.Tx, for
	// one statement at a time. Once the server has refused one, it refuses all.
	Tx = sqlstore.Tx

	// A Row is what QueryRowContext returns. It has the Scan of a sql.Row.
	Row = sqlstore.Row
)

// ErrHeldTooLong is in the error of a function that outlasted pool_hold_limit.
var ErrHeldTooLong = sqlpolicy.ErrHeldTooLong

// WithConn runs fn once, on one connection in autocommit mode with the session
// applied. The connection is then closed, which also rolls back a transaction
// that fn left open. One held past pool_hold_limit is closed under fn.
func (r *Repository) WithConn(ctx context.Context, session Session, fn func(ctx context.Context, conn *Conn) error) error {
	return r.source(session).Once(ctx, func(ctx context.Context, s *sqlsession.Session, c *sessionConn) error {
		return fn(ctx, sqlstore.NewConn(s, c.Conn, func(err error) bool { return is(err, codeDeadlock) }))
	})
}

// InTx runs fn in a transaction, at READ COMMITTED unless the session sets
// another level, and commits if it returns nil. The writes of repo are part of
// that transaction. After a deadlock, a lock timeout or a lost connection fn runs
// again, as often as the retry policy allows; it is committed at most once.
//
// SQL that would end the transaction, which includes DDL and LOCK TABLES, is
// [versa.ErrInvalid]. Once fn has run a statement that may commit, such as CALL or
// EXECUTE, it does not run again, and any failure is [versa.ErrOutcomeUnknown].
func (r *Repository) InTx(ctx context.Context, session Session, fn func(ctx context.Context, tx *Tx, repo versa.Repository) error) error {
	return r.source(session).InTx(ctx, func(ctx context.Context, s *sqlsession.Session, c *sessionConn, repo versa.Repository) error {
		return fn(ctx, sqlstore.NewTx(s, c.Conn), repo)
	})
}

func (r *Repository) source(session Session) sqlsession.Source[*sessionConn] {
	connect := func(ctx context.Context) (*sessionConn, error) { return r.store.openSession(ctx, session) }
	return sqlsession.Source[*sessionConn]{Repository: r.Repository, Policy: r.store.pool.policy, Logger: r.store.logger, Connect: connect}
}

// setsIsolation knows MySQL's name and MariaDB's, in either case as the servers do.
func (s Session) setsIsolation() bool {
	for name := range s.Settings {
		if strings.EqualFold(name, "transaction_isolation") || strings.EqualFold(name, "tx_isolation") {
			return true
		}
	}
	return false
}

var (
	roleName    = regexp.MustCompile(`^[\w$.: -]{1,128}$`)
	settingName = regexp.MustCompile(`^@?[A-Za-z_][\w.]{0,63}$`)
	number      = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

func (s Session) statements() (statements []string, err error) {
	if s.Role != "" {
		if !roleName.MatchString(s.Role) {
			return nil, fmt.Errorf("the role %.140q may hold only ASCII letters, digits, spaces and _ $ . : -", s.Role)
		}
		statements = append(statements, "SET ROLE `"+s.Role+"`")
	}
	var assignments []string
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		if !settingName.MatchString(name) {
			return nil, fmt.Errorf("the setting %.80q must be a variable's name, such as time_zone or @tenant", name)
		}
		assignments = append(assignments, assignment(name, s.Settings[name]))
	}
	if assignments != nil {
		statements = append(statements, "SET "+strings.Join(assignments, ", "))
	}
	return statements, nil
}

func assignment(name, value string) string {
	switch {
	case name[0] == '@':
		return name + " = " + utf8Literal(value)
	case number.MatchString(value): // a numeric variable takes no string
		return "@@SESSION." + name + " = " + value
	}
	return "@@SESSION." + name + " = " + utf8Literal(value)
}
