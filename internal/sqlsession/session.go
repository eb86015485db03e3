package sqlsession

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

var (
	errReturned = retry.Mark(fmt.Errorf("%w: the connection was used after its function had returned", versa.ErrClosed), retry.Permanent)
	errRowsOpen = retry.Mark(errors.New("the rows of the last query are still open: read them to the end, or close them, first"), retry.Permanent)
)

// A Session is one function's use of a connection. It is safe for concurrent use.
type Session struct {
	conn     Conn
	inTx     bool
	borrower string
	limit    time.Duration
	logger   *slog.Logger

	mu               sync.Mutex      // held during each statement
	ctx              context.Context // ends every statement; while the function runs, it ends with the limit too
	rows             *Rows           // of the last query, whose error shows only as they are read
	endStatement     func()
	failure          error // the first in a transaction, marked
	mayHaveCommitted bool  // by the caller's own SQL
	ended            bool  // COMMIT was sent, so the connection may be another's by now
	closed           bool
}

// Rows are the result of a caller's query.
type Rows struct {
	Open  func() bool
	Close func() error // returns the query's error; it may follow the caller's own Close
}

// lend runs the caller's function. If that outlasts the limit, its context ends and it loses the connection.
func (s *Session) lend(fn func(context.Context) error) (err error) {
	outer := s.ctx
	ctx, cancel := context.WithCancelCause(outer)
	s.ctx = ctx
	reclaimed := make(chan error, 1)
	timer := time.AfterFunc(s.limit, func() { reclaimed <- s.reclaim(cancel) })
	defer func() {
		s.CloseRows()
		inTime := timer.Stop()
		if !inTime {
			err = <-reclaimed
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ctx = outer; !inTime {
			s.failure = err
		}
		cancel(nil)
	}()
	return fn(ctx)
}

func (s *Session) reclaim(cancel context.CancelCauseFunc) error {
	s.logger.Warn("versa: reclaiming a connection that was held too long", "borrower", s.borrower, "limit", s.limit)
	cause := retry.Mark(fmt.Errorf("%w (borrowed at %s, limit %v)", sqlpolicy.ErrHeldTooLong, s.borrower, s.limit), retry.Permanent)
	cancel(cause)
	if conn, ok := s.conn.(Reclaimer); ok {
		conn.Reclaim()
	} else {
		_ = s.Close()
	}
	return cause
}

// Close gives up the connection. It returns [driver.ErrTxEnded] if the caller's SQL may have committed.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closeRows(); !s.closed {
		s.closed = true
		s.conn.Close()
	}
	if s.mayHaveCommitted {
		return driver.ErrTxEnded
	}
	return nil
}

// Failure returns the first failure of the transaction.
func (s *Session) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Run has send run one of the caller's statements. That returns the rows of a query, and otherwise nil.
func (s *Session) Run(ctx context.Context, sql string, send func(context.Context) (*Rows, error)) error {
	return s.run(ctx, func(ctx context.Context) error {
		if s.inTx {
			mayCommit, err := s.conn.Admit(sql)
			if s.mayHaveCommitted = s.mayHaveCommitted || mayCommit; err != nil {
				return s.fail(err)
			}
		}
		rows, err := send(ctx)
		if rows != nil && err == nil {
			s.rows = rows
			return nil
		}
		if failure := s.fail(s.conn.Review(err)); errors.Is(failure, driver.ErrTxEnded) {
			return failure
		}
		return err
	})
}

// Recover forgets the transaction's failure if undo, which rolls back to a savepoint, succeeds.
func (s *Session) Recover(undo func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closeRows(); s.closed || s.ended || s.ctx.Err() != nil || errors.Is(s.failure, driver.ErrTxEnded) {
		return
	}
	if err := undo(); err != nil {
		_ = s.fail(retry.Mark(err, retry.Permanent))
	} else {
		s.failure = nil
	}
}

// CloseRows closes the rows of the last query, and notes how that ended.
func (s *Session) CloseRows() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeRows()
}

func (s *Session) closeRows() {
	if s.rows != nil {
		_ = s.fail(s.conn.Review(s.rows.Close()))
		s.endStatement()
		s.rows = nil
	}
}

// run calls statement, unless the session is over or its transaction has failed.
func (s *Session) run(ctx context.Context, statement func(context.Context) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ready(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, cancel)
	s.endStatement = func() { stop(); cancel() }
	err := statement(ctx)
	if s.rows == nil {
		s.endStatement()
	}
	return err
}

func (s *Session) ready() error {
	switch cause := context.Cause(s.ctx); {
	case errors.Is(cause, sqlpolicy.ErrHeldTooLong):
		return cause
	case s.closed, s.ended:
		return errReturned
	case s.rows != nil && s.rows.Open():
		return s.fail(errRowsOpen)
	}
	s.closeRows()
	return cmp.Or(s.failure, retry.Mark(s.ctx.Err(), retry.Permanent))
}

// fail keeps a marked error as the transaction's first failure, and returns it. Before COMMIT, nothing has been applied.
func (s *Session) fail(err error) error {
	s.mayHaveCommitted = s.mayHaveCommitted || errors.Is(err, driver.ErrTxEnded)
	if err = retry.Unapplied(err); s.inTx && s.failure == nil {
		s.failure = err
	}
	return err
}
