package mysql

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

const (
	// Both ignore the session's completion_type.
	commit   = "COMMIT AND NO CHAIN NO RELEASE"
	rollback = "ROLLBACK AND NO CHAIN NO RELEASE"

	readCommitted = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

	// shortSilence has the server end a transaction, and free its locks, if the
	// client falls silent. By default it would wait for eight hours.
	shortSilence = "wait_timeout = 5"
	// shortLockWait is the least that MySQL allows. A statement that the client
	// has given up on would otherwise wait, and then apply, for 50 seconds.
	shortLockWait = "innodb_lock_wait_timeout = 1"
)

// A script holds statements back until an answer is needed, and sends them in
// one round trip where the connection allows.
type script struct {
	*lease
	pending []string
}

func (s *script) queue(statements ...string) { s.pending = append(s.pending, statements...) }

func (s *script) take() []string {
	pending := s.pending
	if s.pending = nil; s.pipelined && len(pending) > 1 {
		return []string{strings.Join(pending, "; ")}
	}
	return pending
}

func (s *script) flush(ctx context.Context) error {
	return overtaken(sqlstore.Exec(ctx, s.lease, s.take()...))
}

// errOvertaken is the failure of a write's own condition. Its transaction must be rolled back.
var errOvertaken = retry.Mark(errors.New("a row changed although the transaction had locked it"), retry.NotApplied)

// oneOrFail returns an expression that is 1 if the condition holds, and otherwise
// overflows. That is an error in every sql_mode, and stops the statements after it.
func oneOrFail(condition string) string { return "EXP(IF(" + condition + ", 0, 1000))" }

func overtaken(err error) error {
	if is(err, codeOverflow) {
		return errOvertaken
	}
	return err
}

// affect adds a statement that fails with errOvertaken unless it affects n rows.
func (s *script) affect(ctx context.Context, statement string, n int) error {
	if s.pipelined {
		s.queue(statement, "SET @versa_held = "+oneOrFail("ROW_COUNT() = "+strconv.Itoa(n)))
		return nil
	}
	if err := s.flush(ctx); err != nil {
		return err
	}
	result, err := s.ExecContext(ctx, statement)
	if err != nil {
		return overtaken(err)
	}
	affected, err := result.RowsAffected()
	if err == nil && affected != int64(n) {
		return errOvertaken
	}
	return err
}

// each is [sqlstore.Each] after the pending statements.
func (s *script) each(ctx context.Context, query string, targets []any, visit func()) error {
	s.queue(query)
	requests := s.take()
	last := len(requests) - 1
	if err := sqlstore.Exec(ctx, s.lease, requests[:last]...); err != nil {
		return err
	}
	return sqlstore.Each(ctx, s.lease, requests[last], nil, targets, visit)
}

// transact runs body in a transaction, and commits that along with what body
// left pending. Locking reads and writes are right at any isolation level;
// isolate asks for READ COMMITTED, which does not lock the gap of an absent key.
func transact(ctx context.Context, l *lease, isolate bool, body func(*script) error) error {
	begin, restore := bracket(l, isolate)
	tx := &script{l, begin}
	err := retry.Unapplied(body(tx))
	if err == nil {
		err = tx.commit(ctx, restore)
	}
	if err != nil {
		tx.pending = []string{rollback, restore}
		l.spoiled = tx.flush(ctx) != nil
	}
	return err
}

// bracket returns the statements that begin a transaction, and the one that
// afterwards puts the session back as it was.
func bracket(l *lease, isolate bool) (begin []string, restore string) {
	if l.own() {
		return []string{"SET " + shortSilence, "START TRANSACTION"}, "SET wait_timeout = @versa_silence"
	}
	set := "SET @versa_silence = @@wait_timeout, @versa_lock_wait = @@innodb_lock_wait_timeout, " + shortSilence + ", " + shortLockWait
	restore = "SET wait_timeout = @versa_silence, innodb_lock_wait_timeout = @versa_lock_wait, @versa_silence = NULL, @versa_lock_wait = NULL"
	if l.needsSyncWait {
		set += ", @versa_sync_wait = @@wsrep_sync_wait, " + syncWait
		restore += ", wsrep_sync_wait = @versa_sync_wait, @versa_sync_wait = NULL"
	}
	begin = []string{set}
	if l.needsTransaction {
		begin = append(begin, rollback) // any statement of the last borrower's has begun one
	}
	if isolate {
		begin = append(begin, readCommitted)
	}
	return append(begin, "START TRANSACTION"), restore
}

func (s *script) commit(ctx context.Context, restore string) error {
	if s.pipelined {
		s.queue(restore, commit) // in this order, no error can follow the commit
		return s.flush(ctx)
	}
	if err := s.flush(ctx); err != nil {
		return retry.Unapplied(err)
	}
	if err := sqlstore.Exec(ctx, s.lease, commit); err != nil {
		return err
	}
	s.spoiled = sqlstore.Exec(ctx, s.lease, restore) != nil
	return nil
}
