// Package sweep removes dead rows on a backend whose server has no TTL of its own.
//
// No goroutine does this, since a serverless process runs nothing between calls.
// Instead a write stays on to remove one batch of dead rows when a sweep is due:
// once a minute, after a read has met a row that is long overdue, and for as long as
// batches come back full. A process too short for any of that sweeps as it closes.
// So a fresh repository's first calls pay nothing.
package sweep

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/request"
)

const (
	interval  = time.Minute
	batchRows = 500
	timeout   = time.Second
)

// A Schedule says when the writers of one table sweep. It is safe for concurrent use.
type Schedule struct {
	store  driver.Sweeper // nil if there is nothing to do
	now    func() time.Time
	logger *slog.Logger

	due  atomic.Int64 // in microseconds since 1970
	owed atomic.Int64 // how many rows that will need sweeping were written or met since the last sweep
}

// NewSchedule returns a Schedule whose first sweep is a minute away.
func NewSchedule(backend driver.Store, now func() time.Time, logger *slog.Logger) *Schedule {
	s := &Schedule{now: now, logger: logger}
	s.store, _ = backend.(driver.Sweeper)
	s.due.Store(now().Add(interval).UnixMicro())
	return s
}

// WithinTx returns a Schedule for the calls inside an SQL transaction. It only keeps count, for [Schedule.AfterTx].
func (s *Schedule) WithinTx() *Schedule { return NewSchedule(nil, s.now, s.logger) }

// NoteDead brings the next sweep forward if a row that was read has been overlooked for a while.
func (s *Schedule) NoteDead(r *driver.Row) {
	if r.PurgeAt.Reached(driver.MicrosOf(s.now().Add(-2 * interval))) {
		s.due.Store(0)
		s.owed.Add(1)
	}
}

// AfterWrite follows each applied write, and sweeps if that is due.
func (s *Schedule) AfterWrite(c *request.Call, swaps []driver.Swap) {
	var dying int64
	for i := range swaps {
		if swaps[i].Row.PurgeAt != 0 {
			dying++
		}
	}
	s.sweepIfDue(c, dying)
}

// AfterTx follows a committed SQL transaction, once its connection is back in the pool.
func (s *Schedule) AfterTx(c *request.Call, inside *Schedule) {
	if inside.due.Load() == 0 {
		s.due.Store(0)
	}
	s.sweepIfDue(c, inside.owed.Load()+1) // with its commit marker
}

// AtClose sweeps if this process has left rows that will need it.
func (s *Schedule) AtClose(c *request.Call) {
	if owed := s.owed.Load(); s.store != nil && owed > 0 {
		s.sweep(c, owed)
	}
}

func (s *Schedule) sweepIfDue(c *request.Call, dying int64) {
	if dying > 0 {
		s.owed.Add(dying)
	}
	if s.store == nil {
		return
	}
	now, due := s.now(), s.due.Load()
	if due <= now.UnixMicro() && s.due.CompareAndSwap(due, now.Add(interval).UnixMicro()) { // only one caller wins
		s.sweep(c, dying)
	}
}

// sweep removes one batch of dead rows, or as many batches as it takes to make up
// for owed new ones. It is best effort: what it leaves, the next one takes.
func (s *Schedule) sweep(c *request.Call, owed int64) {
	s.owed.Store(0)
	for left := max(owed, 1); left > 0; left -= batchRows {
		removed, err := s.removeBatch(c, timeout)
		if ctx := c.Context(); err != nil && ctx.Err() == nil {
			s.logger.LogAttrs(ctx, slog.LevelWarn, "versa: a sweep of dead rows failed", slog.String("cause", err.Error()))
		}
		if removed < batchRows {
			return
		}
	}
	s.due.Store(0)
}

// All removes every row that may be purged, with retries, and returns how many.
func (s *Schedule) All(c *request.Call) (removed int, err error) {
	for last := batchRows; s.store != nil && last == batchRows && err == nil; removed += last {
		err = c.Retry(0, func() (err error) {
			last, err = s.removeBatch(c, c.Policy().AttemptTimeout)
			return err
		})
		c.Progressed()
	}
	return removed, err
}

func (s *Schedule) removeBatch(c *request.Call, timeout time.Duration) (int, error) {
	return request.Do(c, request.Sweep, timeout, func(ctx context.Context) (int, error) {
		return s.store.Sweep(ctx, s.now(), batchRows)
	})
}
