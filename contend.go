package versa

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
)

// A lostRace means that a round wrote nothing and should be played again. No call returns one.
type lostRace struct {
	refusedBy []driver.Row // the rows of its keys, if it was refused and they are still fresh
}

func (*lostRace) Error() string { return "lost a race" }

func isLostRace(err error) bool {
	_, lost := errors.AsType[*lostRace](err)
	return lost
}

// maxRacePause bounds the wait after a lost race.
const maxRacePause = time.Second

// An outcome is what a successful write returns, and what its receipt keeps.
type outcome struct {
	Versions []Version // of Create, Replace, Delete and Commit
	Record   Record    // of Update, Put and DeleteAny
}

// A plan turns the rows of a write's keys into one swap a key, or into none if
// nothing need be written. rows is nil if they were not read.
type plan func(rows []driver.Row, now time.Time) ([]driver.Swap, outcome, error)

// contend plays rounds until one does not lose its race. Each is told how the one before lost; the first gets nil.
func (c *call) contend(round func(before *lostRace) error) error {
	for before, lost := (*lostRace)(nil), false; ; {
		start := time.Now()
		err := round(before)
		if before, lost = errors.AsType[*lostRace](err); !lost {
			return err
		}
		c.progressed()
		c.losses++
		left, err := c.timeToContend()
		switch {
		case c.losses == 1:
			continue // at once, with the rows that refused it
		case err != nil:
			return failure(ErrUnavailable, err)
		}
		if before = new(lostRace); c.pausedInLine {
			continue
		}
		if err := c.sleep(min(left, racePause(time.Since(start), c.losses))); err != nil {
			return err
		}
	}
}

// giveWay waits before the resend of a request that met another writer at work.
func (c *call) giveWay(cause error) error {
	c.yields++
	c.countConflict()
	left, err := c.timeToContend()
	if err != nil {
		return failure(ErrUnavailable, joinCauses(err, cause))
	}
	return c.waitAfter(min(left, racePause(c.backoff.Policy.BaseDelay, c.yields)), cause)
}

// timeToContend returns what is left of the contention timeout, which runs from its first use.
func (c *call) timeToContend() (time.Duration, error) {
	if c.firstLoss.IsZero() {
		c.firstLoss = time.Now()
	}
	if left := c.contentionTimeout - time.Since(c.firstLoss); left > 0 {
		return left, nil
	}
	return 0, fmt.Errorf("other writers got in first %d times in %v", c.losses+c.yields, c.contentionTimeout)
}

// racePause is a random number of rounds, so that it suits a server of any
// speed, from a range that doubles with each loss, so that it suits any crowd.
func racePause(round time.Duration, losses int) time.Duration {
	return rand.N(min(max(round, 10*time.Microsecond)<<min(losses-1, 5), maxRacePause))
}

// round reads keys, plans a write, and delivers it. A blind write skips the read at first.
func (c *call) round(before *lostRace, keys []driver.Key, blind bool, plan plan) (outcome, error) {
	if c.receipt != nil {
		keys = append(slices.Clip(keys), c.receipt.key)
	}
	rows, err := c.rowsForRound(before, keys, blind)
	if err != nil {
		return outcome{}, err
	}
	now := c.now()
	if c.receipt != nil && rows != nil {
		if c.receipt.row = rows[len(rows)-1]; c.receipt.isLive(now) {
			if err := c.requireDurableReceipt(); err != nil {
				return outcome{}, err
			}
			return c.receipt.replay()
		}
	}
	swaps, result, err := plan(rows, now)
	if err != nil {
		return outcome{}, c.unlessRepeated(err)
	}
	if len(swaps) == 0 {
		err = c.requireDurable(rows...)
	} else {
		err = c.write(swaps, receiptBody{outcome: result})
	}
	if err != nil {
		if rows != nil && isLostRace(err) {
			c.countConflict()
		}
		return outcome{}, err
	}
	return result, nil
}

func (c *call) rowsForRound(before *lostRace, keys []driver.Key, blind bool) ([]driver.Row, error) {
	switch {
	case before == nil && blind:
		return nil, nil
	case before != nil && before.refusedBy != nil:
		return before.refusedBy, nil
	}
	return c.read(keys, false)
}

// write delivers swaps, with a receipt if the call has an idempotency key.
func (c *call) write(swaps []driver.Swap, body receiptBody) error {
	if c.receipt != nil {
		swap, err := c.receiptSwap(body)
		if err != nil {
			return err
		}
		swaps = append(swaps, swap)
	}
	if len(swaps) == 0 {
		return nil
	}
	refusedBy, err := c.deliver(swaps)
	if refusedBy != nil {
		return &lostRace{refusedBy}
	}
	return err
}
