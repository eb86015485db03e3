package versa

import (
	"errors"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

const (
	// settleWindow is how long after its first send a write may be resent or
	// found not applied. Later, the row that would tell may have been purged.
	settleWindow = 5 * time.Minute
	// lateArrival is how much later than now, by the purger's clock, a request may yet arrive.
	lateArrival = 35 * time.Minute
)

var (
	errTrailMovedOn = errors.New("too many later writes have passed over the record to tell")
	errTooLate      = errors.New("more than five minutes have passed since it was sent")
	errNoEffectSeen = errors.New("the server refused it, yet shows no other write")
)

// A delivery takes one set of swaps to a known outcome. It never changes them,
// so however often and late they arrive, they apply at most once.
type delivery struct {
	*call
	swaps        []driver.Swap
	sent         stopwatch
	doubt        error // why an attempt is unsettled; nil if none is
	refused      bool  // the server has refused a resend
	checkChanged bool  // an earlier read showed that a checked key has moved on
}

// deliver applies swaps exactly once. If they were refused it returns the rows
// of their keys, as read after that.
func (c *call) deliver(swaps []driver.Swap) (refusedBy []driver.Row, err error) {
	if !c.gate.enter() {
		return nil, failure(ErrClosed, nil)
	}
	defer c.gate.leave()
	d := delivery{call: c, swaps: swaps, sent: c.startStopwatch()}
	defer d.forget()
	for resend := true; resend; {
		refusedBy, resend, err = d.attempt()
	}
	if err == nil && refusedBy == nil {
		c.noteWrite(swaps)
	}
	return refusedBy, err
}

// forget lets later writes drop this one's ids from their trails.
func (d *delivery) forget() {
	d.settling = false
	for i := range d.swaps {
		if s := &d.swaps[i]; !s.Check && s.Expect != "" {
			d.settled.add(idOf(s))
		}
	}
}

// idOf returns the id that a swap which is not a check adds to its row's trail.
func idOf(s *driver.Swap) writeID {
	if s.Expect == "" {
		return writeID(s.Row.Trail.Origin)
	}
	return writeID(s.Row.Trail.Current[len(s.Row.Trail.Current)-driver.WriteIDSize:])
}

// attempt sends the swaps once, and finds out what it can.
func (d *delivery) attempt() (refusedBy []driver.Row, resend bool, err error) {
	results, err := d.sendWrite(d.swaps)
	switch {
	case err == nil && results[0].Outcome == driver.Applied:
		return nil, false, nil
	case err == nil && d.doubt == nil:
		return d.confirmRefusal(results)
	case err == nil:
		d.refused = true
		return d.settle(results, errNoEffectSeen)
	case d.doubt == nil && (retry.ClassOf(err) != retry.PerhapsApplied || d.inTx || !d.writes()):
		err = d.pause(err)
		return nil, err == nil, err
	}
	if d.doubt == nil {
		d.doubt = err
	}
	return d.settle(nil, err)
}

func (d *delivery) writes() bool {
	return slices.ContainsFunc(d.swaps, func(s driver.Swap) bool { return !s.Check })
}

// confirmRefusal makes sure that what refused the swaps was not a copy of
// themselves: something on the way may have delivered the request twice.
func (d *delivery) confirmRefusal(results []driver.Result) (refusedBy []driver.Row, resend bool, err error) {
	rows, err := d.look(results)
	switch {
	case err != nil && (d.inTx || !d.writes()):
		return nil, false, err
	case err != nil:
		return nil, false, unknown(err)
	case d.foundIn(rows) && d.provisional(rows...):
		d.doubt, d.durable = errProvisional, true
		return d.settle(nil, errProvisional)
	case d.foundIn(rows):
		d.countSettled()
		return nil, false, nil
	case d.writes() && !d.inTx && d.sent.elapsed() > settleWindow:
		return nil, false, failure(ErrOutcomeUnknown, errTooLate)
	}
	return rows, false, nil
}

// settle learns the fate of an unsettled attempt from the rows.
func (d *delivery) settle(results []driver.Result, cause error) (refusedBy []driver.Row, resend bool, err error) {
	if err := d.ctx.Err(); err != nil {
		return nil, false, failure(ErrOutcomeUnknown, err)
	}
	d.Failures++
	wait, mayResend := d.backoff.Next(cause)
	rows, v, err := d.readVerdict(results)
	switch {
	case err != nil:
		return nil, false, unknown(err)
	case v == applied:
		d.countSettled()
		return nil, false, nil
	case d.sent.elapsed() > settleWindow:
		return nil, false, d.unknowable(errTooLate)
	case v == notApplied:
		d.countSettled()
		return rows, false, nil
	case v == unknowable:
		return nil, false, d.unknowable(errTrailMovedOn)
	case !mayResend:
		return nil, false, failure(ErrOutcomeUnknown, d.doubt)
	}
	if err := d.waitAfter(wait, cause); err != nil {
		return nil, false, unknown(err)
	}
	if d.sent.elapsed() > settleWindow {
		return nil, false, d.unknowable(errTooLate)
	}
	d.noteRetry(cause)
	return nil, true, nil
}

func (d *delivery) unknowable(reason error) error {
	return failure(ErrOutcomeUnknown, joinCauses(reason, d.doubt))
}

// unknown turns the failure that stopped a write from being settled into ErrOutcomeUnknown.
func unknown(err error) error {
	if e, ok := undescribed(err); ok {
		err = e.Err
	}
	return failure(ErrOutcomeUnknown, err)
}

// A stopwatch goes by the larger of wall and monotonic time, since the latter
// may stand still while a process is frozen.
type stopwatch struct {
	clock           func() time.Time
	wall, monotonic time.Time
}

func (e *engine) startStopwatch() stopwatch {
	return stopwatch{e.now, e.now().Round(0), time.Now()}
}

func (s stopwatch) elapsed() time.Duration {
	return max(s.clock().Sub(s.wall), time.Since(s.monotonic))
}
