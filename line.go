package versa

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/driver"
)

const (
	// linePatience is how long a line waits for one function before it goes on without it.
	linePatience = 100 * time.Millisecond
	// briefPatience takes its place just after a function was stuck, since others
	// may be too, and for changes that have waited longer than longestWait.
	briefPatience = 500 * time.Microsecond
	longestWait   = 2 * time.Second
)

// lines keep concurrent changes of one key from racing each other. The first
// goes ahead by itself. Those that come meanwhile wait in its line, and are then
// written as one: see [combination].
type lines struct {
	mu    sync.Mutex
	byKey map[driver.Key]*line
}

func newLines() *lines { return &lines{byKey: map[driver.Key]*line{}} }

type line struct {
	key     driver.Key
	waiting []*member
	served  bool        // a goroutine is working through waiting
	timer   *time.Timer // starts that goroutine, should the first change be stuck
	stuckAt time.Time   // when that goroutine last waited the whole of linePatience in vain
}

// A member is a change that waits in a line. Its function still runs on its
// caller's goroutine, where a panic belongs.
type member struct {
	repo   *repository
	op     Operation
	change change
	joined time.Time
	quick  bool // the line went on without it once, and its function proved not to be slow

	state   atomic.Int32
	turn    chan Record   // asks the caller to run its function
	decided chan decision // carries the answer, or is closed when the caller has left
	done    chan release
	party   atomic.Pointer[party]
}

const (
	memberWaiting int32 = iota
	memberStaked        // its value is in a write that may be sent
	memberGone
)

// A release is a member's result.
type release struct {
	record Record
	err    error
	alone  bool // it has lost its place, and must go by itself
	// allowance is set if the line went on without its function. If that took
	// longer than this, it has lost its place; otherwise it comes back to the head.
	allowance time.Duration
	tally     Call // its share of the failures and the cost
}

// changeInLine plays one round of a change, with others if the key is busy.
func (c *call) changeInLine(before *lostRace, ch *change, quick bool) (Record, error) {
	l, m := c.lines.join(c, ch, quick)
	if m == nil {
		c.pausedInLine = false
		defer c.lines.handOver(l)
		return c.changeAlone(before, ch)
	}
	c.pausedInLine = true
	r := m.await(c)
	c.Failures, c.Settled, c.Conflicts = c.Failures+r.tally.Failures, c.Settled+r.tally.Settled, c.Conflicts+r.tally.Conflicts
	c.Cost += r.tally.Cost
	switch {
	case r.alone:
		c.combinable, c.pausedInLine = false, false
		return c.changeAlone(nil, ch)
	case r.allowance > 0:
		return c.changeInLine(nil, ch, true)
	}
	return r.record, r.err
}

// join puts a change in its key's line. If there was none, it opens one for the
// caller to lead, and returns no member.
func (ls *lines) join(c *call, ch *change, quick bool) (*line, *member) {
	key := c.storedKey(c.Key)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, busy := ls.byKey[key]
	if !busy {
		l = &line{key: key}
		ls.byKey[key] = l
		return l, nil
	}
	m := newMember(c, ch)
	if m.quick = quick; quick {
		l.waiting = slices.Insert(l.waiting, 0, m)
	} else {
		l.waiting = append(l.waiting, m)
	}
	if !l.served && l.timer == nil {
		l.timer = time.AfterFunc(linePatience, func() { ls.handOver(l) })
	}
	return l, m
}

func newMember(c *call, ch *change) *member {
	m := &member{repo: c.repository, op: c.Op, change: *ch, joined: time.Now(), done: make(chan release, 1)}
	m.change.fixed.doc.text = bytes.Clone(ch.fixed.doc.text) // a cancelled caller may reuse its own
	if ch.fn != nil {
		m.turn, m.decided = make(chan Record, 1), make(chan decision, 1)
	}
	return m
}

// handOver ends the leader's part: the line is closed, or served from now on.
func (ls *lines) handOver(l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	switch {
	case l.served:
	case len(l.waiting) == 0:
		delete(ls.byKey, l.key)
	default:
		go ls.serve(l)
	}
	l.served = true
}

func (ls *lines) serve(l *line) {
	for losses := 0; ; {
		members := ls.take(l, true)
		if members == nil {
			return
		}
		start := time.Now()
		rest, lost := combine(l, members, func() []*member { return ls.take(l, false) })
		ls.putBack(l, rest)
		// The line pauses as one, so that its members come back together.
		if losses++; lost {
			time.Sleep(racePause(time.Since(start), losses))
		} else {
			losses = 0
		}
	}
}

// take empties a line. If it was empty already, closeIfEmpty closes it.
func (ls *lines) take(l *line, closeIfEmpty bool) (members []*member) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(l.waiting) == 0 {
		if closeIfEmpty {
			delete(ls.byKey, l.key)
		}
		return nil
	}
	members, l.waiting = l.waiting, nil
	return members
}

// putBack returns members to the head of their line.
func (ls *lines) putBack(l *line, members []*member) {
	if len(members) > 0 {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		l.waiting = append(members, l.waiting...)
	}
}

// patience returns how long to wait for a member's function, and how long it may take and keep its place.
func (l *line) patience(m *member) (wait, allowance time.Duration) {
	switch {
	case m.quick:
	case time.Since(m.joined) > longestWait:
		return briefPatience, combineTime
	case time.Since(l.stuckAt) < linePatience:
		return briefPatience, linePatience
	}
	return linePatience, linePatience
}

// await is the caller's side: it runs the function when asked, and returns the result.
func (m *member) await(c *call) release {
	defer m.leave()
	var took time.Duration
	for {
		select {
		case current := <-m.turn:
			start := time.Now()
			m.decided <- m.change.decide(current, c.maxValueBytes)
			took = time.Since(start)
		case r := <-m.done:
			r.alone = r.alone || (r.allowance > 0 && took >= r.allowance)
			return r
		case <-c.ctx.Done():
			if m.state.Swap(memberGone) == memberStaked {
				return release{err: failure(ErrOutcomeUnknown, c.ctx.Err())}
			}
			return release{err: failure(nil, c.ctx.Err())}
		}
	}
}

// leave runs however the caller goes, by a panic too.
func (m *member) leave() {
	m.state.Store(memberGone)
	if m.decided != nil {
		close(m.decided)
	}
	m.leaveParty()
}

// A party is the members for whom a request is made. It is cancelled when the last has left.
type party struct {
	size   atomic.Int32
	cancel context.CancelFunc
}

// admit adds members, unless the party has ended.
func (p *party) admit(members []*member) bool {
	for {
		size := p.size.Load()
		if size == 0 {
			return false
		}
		if p.size.CompareAndSwap(size, size+int32(len(members))) {
			break
		}
	}
	for _, m := range members {
		if m.party.Store(p); m.state.Load() == memberGone {
			m.leaveParty()
		}
	}
	return true
}

func (m *member) leaveParty() {
	if p := m.party.Swap(nil); p != nil {
		p.leave()
	}
}

func (p *party) leave() {
	if p.size.Add(-1) == 0 {
		p.cancel()
	}
}
