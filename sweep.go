package versa

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/driver"
)

const (
	sweepInterval = time.Minute
	sweepRows     = 500
	sweepTimeout  = time.Second
)

// A sweepSchedule says when a write should stay to remove dead rows, on a
// backend without TTL: once a minute, after a read met an overdue row, and while
// there are more. A process too short for that sweeps as it closes. No goroutine
// is needed, and a fresh repository's first calls pay nothing.
type sweepSchedule struct {
	due  atomic.Int64 // in driver.Micros
	owed atomic.Int64 // how many rows that will need sweeping were written or met since the last sweep
}

func newSweepSchedule(now time.Time) *sweepSchedule {
	s := new(sweepSchedule)
	s.due.Store(now.Add(sweepInterval).UnixMicro())
	return s
}

// claim reports whether a sweep is due, and if so leaves it to this caller alone.
func (s *sweepSchedule) claim(now time.Time) bool {
	due := s.due.Load()
	return due <= now.UnixMicro() && s.due.CompareAndSwap(due, now.Add(sweepInterval).UnixMicro())
}

// noteDead brings the next sweep forward if a dead row has been overlooked for a while.
func (c *call) noteDead(row *driver.Row) {
	if row.PurgeAt.Reached(driver.MicrosOf(c.now().Add(-2 * sweepInterval))) {
		c.sweeps.due.Store(0)
		c.sweeps.owed.Add(1)
	}
}

// noteWrite follows each applied write.
func (c *call) noteWrite(swaps []driver.Swap) {
	var dying int64
	for i := range swaps {
		if swaps[i].Row.PurgeAt != 0 {
			dying++
		}
	}
	c.sweepIfDue(dying)
}

// noteTx follows a committed SQL transaction, once its connection is back in
// the pool. inside is what the calls within it noted.
func (c *call) noteTx(inside *sweepSchedule) {
	if inside.due.Load() == 0 {
		c.sweeps.due.Store(0)
	}
	c.sweepIfDue(inside.owed.Load() + 1) // with its receipt
}

// sweepIfDue is told how many rows the call wrote that will need sweeping.
func (c *call) sweepIfDue(dying int64) {
	if dying > 0 {
		c.sweeps.owed.Add(dying)
	}
	if sweeper, ok := c.backend.(driver.Sweeper); ok && !c.inTx && c.sweeps.claim(c.now()) {
		c.sweep(sweeper, dying)
	}
}

func (e *engine) sweepAtClose() {
	if sweeper, ok := e.backend.(driver.Sweeper); ok && e.sweeps.owed.Load() > 0 {
		(&repository{engine: e}).newCall(context.Background(), OpSweep, Key{}).sweep(sweeper, e.sweeps.owed.Load())
	}
}

// sweep removes one batch of dead rows, or as many batches as it takes to make up
// for owed new ones. It is best effort: what it leaves, the next one takes.
func (c *call) sweep(sweeper driver.Sweeper, owed int64) {
	c.sweeps.owed.Store(0)
	for left := max(owed, 1); left > 0; left -= sweepRows {
		removed, err := c.sendSweep(sweeper, sweepTimeout)
		if err != nil && c.ctx.Err() == nil {
			c.logger.LogAttrs(c.ctx, slog.LevelWarn, "versa: a sweep of dead rows failed", slog.String("cause", err.Error()))
		}
		if removed < sweepRows {
			return
		}
	}
	c.sweeps.due.Store(0)
}

func (c *call) sendSweep(sweeper driver.Sweeper, timeout time.Duration) (int, error) {
	return attempt(c, SweepRequest, func(ctx context.Context) reply[int] {
		return ask(ctx, c.engine, timeout, func(ctx context.Context) (int, error) {
			return sweeper.Sweep(ctx, c.now(), sweepRows)
		})
	})
}

// Sweep removes every tombstone, receipt and expired record that has been dead
// for an hour, in all namespaces, and returns how many. Writers do this as they
// go, so it is never required. On DynamoDB and Cosmos DB the server's TTL does
// it, and Sweep does nothing.
func Sweep(ctx context.Context, r Repository) (removed int, err error) {
	err = r.view().do(ctx, OpSweep, Key{}, func(c *call) error {
		sweeper, ok := c.backend.(driver.Sweeper)
		if !ok {
			return nil
		}
		for last := sweepRows; last == sweepRows; removed += last {
			err := c.persist(func() (err error) {
				last, err = c.sendSweep(sweeper, c.backoff.Policy.AttemptTimeout)
				return err
			})
			if err != nil {
				return err
			}
			c.progressed()
		}
		return nil
	})
	return removed, err
}
