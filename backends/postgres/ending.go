package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/txguard"
	"github.com/versa-store/versa/retry"
)

// admit fails the transaction at SQL of the caller's that would end it. It needs t.mu.
func (t *transaction) admit(sql string) error {
	opaque, err := txguard.Postgres(sql, t.conn.ParameterStatus("standard_conforming_strings") != "off")
	if t.opaque = opaque; err != nil {
		return t.fail(err)
	}
	return nil
}

// admitRewritten returns args with each pgx.QueryRewriter's SQL subject to admit.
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
		err = r.t.admit(sql)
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
	return t.use(func() error {
		tags, err := t.end(ctx, t.commitStatements())
		switch {
		case errors.Is(err, errNotReplicated):
			return t.fail(retry.Mark(err, retry.PerhapsApplied))
		case slices.Contains(tags, "COMMIT"):
			return nil
		case codeOf(err) == invalidTermination:
			return t.fail(driver.ErrTxEnded)
		case err == nil:
			return t.fail(retry.Mark(pgx.ErrTxCommitRollback, retry.Permanent))
		case classOf(err) == retry.PerhapsApplied:
			return t.fail(retry.Mark(err, retry.PerhapsApplied))
		}
		return t.fail(classifyInTx(err, codeOf(err) == ""))
	})
}

// end sends the reset in one message with the statement that ends the
// transaction, since behind a pooler nothing later reaches the same server
// connection. If all is well it gives the connection back. It needs t.mu.
func (t *transaction) end(ctx context.Context, verb string) (tags []string, err error) {
	results := t.conn.Exec(ctx, verb+"; "+resetSQL)
	var last *pgconn.Result
	replicated := true
	for more := true; more; {
		warned := warnsDuring(t.conn.PgConn, func() { more = results.NextResult() })
		if more {
			last = results.ResultReader().Read()
			tags = append(tags, last.CommandTag.String())
			replicated = replicated && (!warned || last.CommandTag.String() != "COMMIT")
		}
	}
	err = results.Close()
	if t.wasReset = err == nil; t.wasReset && t.isClean(last) {
		t.conn.tuned = false
		clear(t.conn.greeted)
		t.store.pool.release(t.conn, t.failure)
		t.ended = true
	}
	if !replicated {
		return tags, errNotReplicated
	}
	return tags, err
}

func (t *transaction) isClean(last *pgconn.Result) bool {
	sameUsers := last != nil && len(last.Rows) == 1 && string(last.Rows[0][0]) == t.identity
	return sameUsers && !t.store.pool.setUpByHook
}

// Close rolls back what is open, even after the call's context has ended, and
// closes a connection that it cannot show to be clean.
func (t *transaction) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended && !t.reclaimed.Load() {
		t.giveUp()
	}
	if t.ended = true; t.mayHaveCommitted {
		return driver.ErrTxEnded
	}
	return nil
}

func (t *transaction) giveUp() {
	if !t.conn.IsClosed() && !t.wasReset {
		t.rollBack()
	}
	if !t.ended {
		t.abandon()
	}
}

func (t *transaction) rollBack() {
	ctx, cancel := context.WithTimeout(context.Background(), upkeepTimeout)
	defer cancel()
	verb := "ROLLBACK"
	if t.conn.TxStatus() == 'I' { // as after a COMMIT that failed
		verb = ""
	}
	_, _ = t.end(ctx, verb)
}

func (t *transaction) abandon() {
	pool := t.store.pool
	if !t.conn.IsClosed() {
		pool.discard(t.conn)
		return
	}
	if t.id.started != nil {
		pool.orphans.add(t.id)
	}
	pool.release(t.conn, t.failure)
}
