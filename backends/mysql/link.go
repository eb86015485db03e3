package mysql

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/internal/txguard"
	"github.com/versa-store/versa/retry"
)

const (
	autocommitOff = "SET autocommit = 0"
	// sessionReadCommitted also holds for what follows a procedure's COMMIT.
	sessionReadCommitted = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
)

// A link is the connection of one session.
type link struct {
	*sql.Conn
	store *store
	own   *lease // the same connection, for Versa's statements
	// lock is a named lock that it holds, by which it can be found and killed. Its
	// id would not do: after a failover, that is somebody else's.
	lock       string
	ownsLevel  bool // the session has chosen its isolation level
	wasRefused bool // a write was, so the snapshot of that level is known to be out of date
	ranOpaque  bool // a statement such as CALL has run since Versa last wrote
}

func killStatement(lock string) string { return "KILL CONNECTION IS_USED_LOCK('" + lock + "')" }

func (s *store) openLink(ctx context.Context, setup []string, ownsLevel bool) (sqlstore.Link, error) {
	lease, err := s.acquire(ctx, s.pool.borrowForSession)
	if err != nil {
		return nil, s.classify(err)
	}
	lease.unprepared, lease.spoiled = true, true
	l := &link{Conn: lease.conn, store: s, own: lease, lock: "versa " + rand.Text(), ownsLevel: ownsLevel}
	if err := l.setUp(ctx, setup); err != nil {
		lease.release()
		return nil, l.setupFailure(err)
	}
	return l, nil
}

func (l *link) setUp(ctx context.Context, callers []string) error {
	if err := ifKnown(sqlstore.Exec(ctx, l.own, "SET "+syncWait)); err != nil {
		return err
	}
	set := fmt.Sprintf("SET autocommit = 1, wait_timeout = %d, @versa_lock = GET_LOCK('%s', 0)", l.store.sessionSilence(), l.lock)
	if !l.store.borrowed {
		set += ", " + namesUTF8
	}
	// The last borrower of a caller's pool may have left a transaction open.
	return sqlstore.Exec(ctx, l.own, append([]string{rollback, set}, callers...)...)
}

// sessionSilence has the server keep a session for as long as Versa would, and no longer.
func (s *store) sessionSilence() (seconds int) {
	const most = 2147483 // on Windows
	return int(min(s.policy.HoldLimit.Seconds()+2, most))
}

func (l *link) setupFailure(err error) error {
	if refused := explainLogin(err); refused != nil {
		return refused
	}
	if l.store.learnFrom(err); serverError(err) == nil || isReplayable(err) {
		return retry.Mark(err, retry.NotApplied)
	}
	return retry.Mark(fmt.Errorf("apply the session's role and settings: %w", err), retry.Permanent)
}

// Begin turns autocommit off, so that nothing commits by itself after the server has rolled back.
// It starts the transaction explicitly, since that is when a Galera node catches up.
func (l *link) Begin(ctx context.Context) error {
	statements := []string{sessionReadCommitted, autocommitOff, "START TRANSACTION", sqlstore.SetSavepoint}
	if l.ownsLevel {
		statements = statements[1:]
	}
	return l.classify(retry.Mark(sqlstore.Exec(ctx, l.own, statements...), retry.NotApplied))
}

// Admit cannot have the server refuse a procedure's COMMIT. XA START would do that,
// but XA transactions do not suit every replica or reader of the binary log.
func (l *link) Admit(query string) (mayCommit bool, err error) {
	mayCommit, err = txguard.MySQL(query)
	l.ranOpaque = l.ranOpaque || mayCommit
	return mayCommit, err
}

func (l *link) Commit(ctx context.Context) error {
	switch err := sqlstore.Exec(ctx, l.own, "SET "+shortSilence, sqlstore.ReleaseSavepoint); {
	case is(err, codeNoSavepoint):
		return driver.ErrTxEnded
	case err != nil:
		return l.classify(retry.Mark(err, retry.NotApplied))
	}
	return l.classify(sqlstore.Exec(ctx, l.own, commit))
}

// Read locks its rows once a snapshot is out of date, since only a locking read sees
// past it. A call that lost a race would otherwise play again on the same old rows.
func (l *link) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	locking := ""
	if l.ownsLevel && l.wasRefused {
		locking = waitForLocks
	}
	rows, err := l.store.readMany(ctx, l.own, keys, locking)
	return rows, l.classify(err)
}

func (l *link) Scan(ctx context.Context, r driver.Range) ([]driver.Row, string, error) {
	rows, next, err := l.store.table.Scan(ctx, l.own, r, l.store.read)
	return rows, next, l.classify(err)
}

func (l *link) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	err := l.write(ctx, swaps)
	l.wasRefused = l.wasRefused || isRefusal(err)
	results, err := outcome(len(swaps), err)
	return results, l.classify(err)
}

func (l *link) write(ctx context.Context, swaps []driver.Swap) error {
	// A procedure may have turned autocommit on. A write would then lose its locks,
	// and the receipt would be committed without the rest of the transaction.
	if l.ranOpaque {
		if err := sqlstore.Exec(ctx, l.own, autocommitOff); err != nil {
			return err
		}
		l.ranOpaque = false
	}
	if fitsOneStatement(swaps) {
		return l.store.writeInOne(ctx, l.own, swaps)
	}
	tx := &script{lease: l.own}
	if err := l.store.writeAll(ctx, tx, swaps, waitForLocks); err != nil {
		return err
	}
	return tx.flush(ctx)
}

func (l *link) classify(err error) error {
	l.store.learnFrom(err)
	return l.store.classify(err)
}

func (l *link) Replayable(err error) bool {
	l.store.learnFrom(err)
	return isReplayable(err)
}

func (l *link) Deadlocked(err error) bool { return is(err, codeDeadlock) }

// Close frees the session's locks before it returns. If the connection no longer
// answers, the server may not know, and would keep them or go on with a statement.
func (l *link) Close() {
	defer l.own.release()
	ctx, cancel := context.WithTimeout(context.Background(), l.store.policy.ValidateTimeout)
	defer cancel()
	if sqlstore.Exec(ctx, l.own, rollback, "DO RELEASE_ALL_LOCKS()") == nil {
		return
	}
	sqlstore.Discard(l.Conn)
	ctx, cancel = context.WithTimeout(context.Background(), 2*l.store.policy.ValidateTimeout)
	defer cancel()
	l.store.pool.killHolder(ctx, l.lock)
}
