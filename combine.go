package versa

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
)

// combineTime bounds how long a combination gathers changes. The longer it
// takes, the likelier that another process gets in first.
const combineTime = 10 * time.Millisecond

// A combination reads a key once, runs several changes in turn, each on the
// result of the one before, and writes the last value. Every writer gets a
// version of its own, but only the last one's is stored. No result is released
// until the values that it rests on are.
type combination struct {
	*call
	line            *line
	party           party
	base            base
	provisionalBase bool
	current         Record        // what the next change sees
	swaps           []driver.Swap // the latest, if any change wrote
	turns           []turn
	timer           *time.Timer
}

// A turn is a member's result, should the combination's write succeed.
type turn struct {
	*member
	result  release
	wrote   bool
	pending bool // it rests on a value that is yet to be stored
}

// combine serves members, and those that late gives. It returns the ones that it did not get to.
func combine(l *line, members []*member, late func() []*member) (rest []*member, lost bool) {
	first, key := members[0], l.key
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b := &combination{call: first.repo.newCall(ctx, first.op, Key{key.Partition, key.ID}), line: l}
	b.party.cancel = cancel
	b.party.size.Store(1)
	b.party.admit(members)
	b.party.leave()
	if err := b.readBase(key); err != nil {
		for _, m := range members {
			m.done <- b.failed(err)
		}
		return nil, false
	}
	start := time.Now()
	rest = b.runTurns(members, start)
	// Those who came after the read began may build on it only because the write
	// will show that it was still current.
	if len(rest) == 0 && b.swaps != nil {
		runtime.Gosched()
		if rest = late(); b.party.admit(rest) {
			rest = b.runTurns(rest, start)
		}
	}
	for _, m := range rest {
		m.leaveParty()
	}
	err := b.write(b.swaps, receiptBody{})
	b.release(err)
	return rest, isLostRace(err)
}

func (b *combination) readBase(key driver.Key) error {
	rows, err := b.read([]driver.Key{key}, false)
	if err != nil {
		return err
	}
	b.current, b.provisionalBase = recordOf(&rows[0], b.now()), b.provisional(rows...)
	b.base, err = baseOf(&rows[0])
	return err
}

// runTurns runs changes until the time is up, and returns the rest.
func (b *combination) runTurns(members []*member, start time.Time) []*member {
	for i, m := range members {
		if len(b.turns) > 0 && time.Since(start) > combineTime || b.ctx.Err() != nil {
			return slices.DeleteFunc(members[i:], func(m *member) bool { return m.state.Load() == memberGone })
		}
		if d, ok := b.ask(m); ok {
			b.carryOut(m, d)
		}
	}
	return nil
}

// ask has a member's caller run its function. It fails if the caller has left or is stuck.
func (b *combination) ask(m *member) (decision, bool) {
	if m.change.fn == nil {
		return m.change.fixed, true
	}
	wait, allowance := b.line.patience(m)
	if b.timer == nil {
		b.timer = time.NewTimer(wait)
	}
	b.timer.Reset(wait)
	defer b.timer.Stop()
	m.turn <- b.current
	select {
	case d, ok := <-m.decided:
		return d, ok
	case <-b.timer.C:
		if wait == linePatience {
			b.line.stuckAt = time.Now()
		}
		m.leaveParty()
		m.done <- release{allowance: allowance}
		return decision{}, false
	}
}

func (b *combination) carryOut(m *member, d decision) {
	t := turn{member: m, wrote: b.mustWrite(d, b.current), result: release{err: d.err}}
	if t.wrote {
		if !m.state.CompareAndSwap(memberWaiting, memberStaked) {
			return
		}
		b.swaps = append(b.swaps[:0], b.swapForChange(b.base, &m.change, d, b.current))
		b.current = writtenRecord(&b.swaps[0].Row)
	}
	if d.err == nil {
		t.result.record = b.current
		t.result.record.Value = bytes.Clone(b.current.Value)
	}
	if t.wrote {
		b.current = recordOf(&b.swaps[0].Row, b.now())
	}
	t.pending = b.swaps != nil
	// No write of the combination vouches for what it saw.
	t.result.alone = !t.pending && (b.doubts(d.err) || (d.err == nil && b.provisionalBase))
	b.turns = append(b.turns, t)
}

// release gives each member its result, now that the write has ended in err.
func (b *combination) release(err error) {
	lost := isLostRace(err)
	if lost {
		b.countConflict()
	}
	tally := b.Call
	tally.Cost /= float64(max(1, len(b.turns)))
	for _, t := range b.turns {
		r := t.result
		if err != nil && t.wrote && !lost {
			r = b.failed(err)
		} else if err != nil && t.pending {
			r = release{err: new(lostRace)} // it saw or made a value that may never have been
		}
		r.tally = tally
		t.done <- r
	}
}

// failed is the result of a member whose request ended in err.
func (b *combination) failed(err error) release {
	if e, ok := undescribed(err); ok && e.Kind == nil {
		return release{alone: true, tally: b.Call} // the fault may lie with another member
	}
	return release{err: err, tally: b.Call}
}
