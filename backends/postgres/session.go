package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlsession"
)

// A Session says how the caller's own SQL runs. It lasts for one function.
type Session struct {
	// Role is the role to act as. The connection's user must be a member of it.
	Role string
	// Settings are server parameters, such as "statement_timeout", "transaction_isolation"
	// or an application's own "app.tenant". Names and values are sent as data.
	Settings map[string]string
}

// ErrHeldTooLong is in the error of a function that outlasted pool_hold_limit. Its transaction was rolled back.
var ErrHeldTooLong = sqlpolicy.ErrHeldTooLong

// InTx runs fn in one transaction, with the caller's own SQL on tx and Versa's
// calls on repo, and commits unless fn returns an error. It commits exactly
// once, even when the reply to its COMMIT is lost.
//
// After a deadlock, a serialization failure or a lost connection, fn runs again
// from the start, as often as the retry policy allows. So it must have no effect
// outside the transaction. Any error from the server ends the attempt, even if
// fn ignores it. Neither tx nor repo works after fn has returned. SQL that would
// end the transaction is [versa.ErrInvalid].
//
// The session's role needs the right to write Versa's table, which takes the commit marker.
func (r *Repository) InTx(ctx context.Context, session Session, fn func(ctx context.Context, tx *Tx, repo versa.Repository) error) error {
	return r.source(session, true).InTx(ctx, func(ctx context.Context, s *sqlsession.Session, t *transaction, repo versa.Repository) error {
		return fn(ctx, &Tx{querier{s, t}}, repo)
	})
}

// WithConn runs fn once, on one connection and in one transaction, and commits
// unless fn returns an error. Getting the connection follows the retry policy.
//
// If the reply to the COMMIT is lost, the error is [versa.ErrOutcomeUnknown]:
// [Repository.InTx] is the one that finds out. conn does not work after fn has returned.
func (r *Repository) WithConn(ctx context.Context, session Session, fn func(ctx context.Context, conn *Conn) error) error {
	return r.source(session, false).OnceInTx(ctx, func(ctx context.Context, s *sqlsession.Session, t *transaction) error {
		return fn(ctx, &Conn{querier{s, t}})
	})
}

func (r *Repository) source(session Session, needsTable bool) sqlsession.Source[*transaction] {
	pool := r.store.pool
	namespace, _ := versa.NamespaceOf(r.Repository) // if that fails so does the call, before it connects
	connect := func(ctx context.Context) (*transaction, error) {
		c, err := pool.acquire(ctx)
		return &transaction{store: r.store, conn: c, session: session, namespace: namespace, needsTable: needsTable}, err
	}
	return sqlsession.Source[*transaction]{Repository: r.Repository, Policy: pool.policy, Logger: pool.logger, Connect: connect}
}

// applySettings is a subquery that sets the parameters named in $2 to the values in $3, in turn.
const applySettings = `(SELECT count(set_config(name, value, true)) FROM unnest($2::text[], $3::text[]) s (name, value)) applied`

// locals returns what the session sets once its transaction has started, the role last.
func (s Session) locals() (locals []setting) {
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		if !isTransactionMode(name) {
			locals = append(locals, setting{name, s.Settings[name]})
		}
	}
	if s.Role != "" {
		locals = append(locals, setting{"role", s.Role})
	}
	return locals
}

// isTransactionMode reports a setting that the server takes only before the first query.
func isTransactionMode(name string) bool { return strings.EqualFold(name, "transaction_isolation") }

var isolationLevels = []string{"serializable", "repeatable read", "read committed", "read uncommitted"}

// beginSQL returns the statement that starts the session's transaction.
func (s Session) beginSQL() (string, error) {
	if s.Role == "none" {
		return "", errors.New(`no role can be named "none", which the server takes to mean the connection's own user`)
	}
	for name, value := range s.Settings {
		if level := strings.ToLower(value); isTransactionMode(name) {
			if !slices.Contains(isolationLevels, level) {
				return "", errors.New("transaction_isolation must be one of " + strings.Join(isolationLevels, ", "))
			}
			return "BEGIN ISOLATION LEVEL " + level, nil
		}
	}
	return "BEGIN", nil
}
