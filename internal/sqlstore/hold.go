package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

var (
	errReleased = retry.Mark(errors.New("the connection was used after its function had returned"), retry.Permanent)
	errRowsOpen = retry.Mark(errors.New("the rows of the last query are still open: read them to the end, or close them, first"), retry.Permanent)
)

// A hold is a session's time with its connection. It lets one statement through at a time.
type hold struct {
	ctx  context.Context // ends with the hold
	stop func() error
	inTx bool

	mu      sync.Mutex
	link    Link      // nil once given up
	rows    *sql.Rows // of the last query, whose error shows only as they are read
	endRows func()
	failure error // the first in a transaction, marked
}

// lend runs the caller's function. If it outlasts the limit, that is its error.
func (h *hold) lend(fn func() error) error {
	err := fn()
	h.closeRows()
	return cmp.Or(h.reclaimed(), err)
}

func (h *hold) reclaimed() error {
	if cause := context.Cause(h.ctx); errors.Is(cause, sqlpolicy.ErrHeldTooLong) {
		return cause
	}
	return nil
}

// Close returns an error if the connection had been reclaimed. Call it once.
func (h *hold) Close() error {
	h.closeRows()
	reclaimed := h.stop()
	h.giveUp()
	return reclaimed
}

func (h *hold) giveUp() {
	h.closeRows()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.link != nil {
		h.link.Close()
		h.link = nil
	}
}

func (h *hold) closeRows() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finishRows()
}

func (h *hold) finishRows() {
	if h.rows != nil {
		h.noteCallers(cmp.Or(h.rows.Close(), h.rows.Err()))
		h.endRows()
		h.rows = nil
	}
}

// run calls statement, unless the session is over or its transaction has failed.
// The context that it passes also ends with the hold.
func (h *hold) run(ctx context.Context, statement func(context.Context) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.ready(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(h.ctx, cancel)
	h.endRows = func() { stop(); cancel() }
	err := statement(ctx)
	if h.rows == nil {
		h.endRows()
	}
	return err
}

func (h *hold) ready() error {
	if h.link == nil {
		return cmp.Or(h.reclaimed(), errReleased)
	}
	if h.rows != nil {
		if _, closed := h.rows.Columns(); closed == nil {
			return h.note(errRowsOpen)
		}
	}
	h.finishRows()
	return cmp.Or(h.reclaimed(), h.failure, retry.Mark(h.ctx.Err(), retry.Permanent))
}

// note records a marked error as the transaction's failure, and returns it.
func (h *hold) note(err error) error {
	if err = retry.Unapplied(err); h.inTx && h.failure == nil {
		h.failure = err
	}
	return err
}

// noteCallers is note for an error of the caller's own SQL.
func (h *hold) noteCallers(err error) {
	class := retry.Permanent
	if err != nil && h.link.Replayable(err) {
		class = retry.NotApplied
	}
	_ = h.note(retry.Mark(err, class))
}
