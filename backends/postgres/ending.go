package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/txguard"
	"github.com/versa-store/versa/retry"
)

func (t *transaction) Admit(sql string) (mayCommit bool, err error) {
	t.opaque, err = txguard.Postgres(sql, t.conn.ParameterStatus("standard_conforming_strings") != "off")
	return false, err
}

// admitRewritten returns args with each pgx.QueryRewriter's SQL subject to Admit.
func (t *transaction) admitRewritten(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		if rewriter, ok := arg.(pgx.QueryRewriter); ok {
			args[i] = admittedRewriter{rewriter, t}
		}
	}
	return args
}

type admittedRewriter struct {
	pgx.QueryRewriter
	t *transaction
}

func (r admittedRewriter) RewriteQuery(ctx context.Context, conn *pgx.Conn, sql string, args []any) (string, []any, error) {
	sql, args, err := r.QueryRewriter.RewriteQuery(ctx, conn, sql, args)
	if err == nil {
		_, err = r.t.Admit(sql)
	}
	return sql, args, err
}

// resetSQL is DISCARD ALL, except that it spares the statements that clients
// have prepared through the protocol. It returns the connection's identity.
const resetSQL = `SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; DISCARD TEMP; DISCARD SEQUENCES;
	` + deallocateSQL + `SELECT ` + identitySQL + `, pg_advisory_unlock_all()`

const deallocateSQL = `DO $$ DECLARE s text; BEGIN
		FOR s IN SELECT name FROM pg_prepared_statements WHERE from_sql LOOP EXECUTE format('DEALLOCATE %I', s); END LOOP;
	END $$;`

// earlyResetSQL clears what a rollback would leave. It first takes each advisory
// lock again for the transaction, so that none is free before the commit.
const earlyResetSQL = `SELECT CASE
		WHEN objsubid = 1 AND mode = 'ShareLock' THEN pg_advisory_xact_lock_shared(classid::bigint << 32 | objid::bigint)
		WHEN objsubid = 1 THEN pg_advisory_xact_lock(classid::bigint << 32 | objid::bigint)
		WHEN mode = 'ShareLock' THEN pg_advisory_xact_lock_shared(classid::integer, objid::integer)
		ELSE pg_advisory_xact_lock(classid::integer, objid::integer) END
	FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
	SELECT pg_advisory_unlock_all(); DISCARD SEQUENCES;` + deallocateSQL

// commitStatements guard against a COMMIT that fails, which skips the reset while
// a pooler passes the connection on. Deferred constraints and held cursors are
// dealt with first. A serialization failure cannot be, so there the reset starts early.
func (t *transaction) commitStatements() string {
	first := t.id.stillOpenSQL() + "SET CONSTRAINTS ALL IMMEDIATE; CLOSE ALL; SET LOCAL client_min_messages = warning;"
	if t.serializable {
		return first + earlyResetSQL + "COMMIT"
	}
	return first + "COMMIT"
}

func (t *transaction) Commit(ctx context.Context) error {
	committed, err := t.end(ctx, t.commitStatements())
	switch {
	case errors.Is(err, errNotReplicated):
		return err
	case committed:
		return nil
	case codeOf(err) == invalidTermination:
		return driver.ErrTxEnded
	case err == nil:
		return retry.Mark(pgx.ErrTxCommitRollback, retry.Permanent)
	case classOf(err) == retry.PerhapsApplied:
		return retry.Mark(err, retry.PerhapsApplied)
	}
	t.lastErr = err
	return classifyInTx(err, codeOf(err) == "")
}

// end sends the reset in one message with the statement that ends the
// transaction, since behind a pooler nothing later reaches the same server
// connection. If all is well it gives the connection back.
func (t *transaction) end(ctx context.Context, verb string) (committed bool, err error) {
	results := t.conn.Exec(ctx, verb+"; "+resetSQL)
	var last *pgconn.Result
	var commitErr error
	for {
		more := false
		warned := warnsDuring(t.conn.PgConn, func() { more = results.NextResult() })
		if !more {
			break
		}
		if last = results.ResultReader().Read(); last.CommandTag.String() == "COMMIT" {
			if committed = true; warned {
				commitErr = errNotReplicated
			}
		}
	}
	err = results.Close()
	if t.wasReset = err == nil; t.wasReset && t.isClean(last) {
		t.conn.tuned, t.released = false, true
		clear(t.conn.initialized)
		t.store.pool.release(t.conn, t.lastErr)
	}
	return committed, cmp.Or(commitErr, err)
}

func (t *transaction) isClean(last *pgconn.Result) bool {
	sameUsers := last != nil && len(last.Rows) == 1 && string(last.Rows[0][0]) == t.identity
	return sameUsers && !t.store.pool.setUpByHook
}

// Close rolls back what is open, even after the call's context has ended, and
// closes a connection that it cannot show to be clean.
func (t *transaction) Close() {
	if !t.released && !t.conn.IsClosed() && !t.wasReset {
		ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
		defer cancel()
		verb := "ROLLBACK"
		if t.conn.TxStatus() == 'I' { // as after a COMMIT that failed
			verb = ""
		}
		_, _ = t.end(ctx, verb)
	}
	switch pool := t.store.pool; {
	case t.released:
	case !t.conn.IsClosed():
		pool.discard(t.conn)
	default:
		if t.id.started != nil {
			pool.orphans.add(t.id)
		}
		pool.release(t.conn, t.lastErr)
	}
}
