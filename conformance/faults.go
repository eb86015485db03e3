package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
)

func faultChecks() []Check {
	return slices.Concat(faultMatrix(), []Check{
		{"faults/any-one-request-of-a-write-fails", 5, faultOnEachRequest},
		{"faults/any-one-request-across-partitions-meets-any-mishap", 12, faultOnEachSpanningRequest},
		{"faults/process-dies-at-any-request-across-partitions", 12, faultDeathAtEachRequest},
		{"faults/sweep-finishes-what-dead-processes-left", 12, inOwnTable(faultSweepAfterDeaths)},
		{"faults/commit-arrives-during-its-resend", 5, faultLateCommit},
		{"faults/second-copy-of-a-commit-overwrites-nothing", 5, faultCommitCopied},
		{"faults/stranded-commit-does-not-block-its-resend", 5, faultStrandedCommit},
		{"faults/lost-reply-outlives-a-turn-of-the-trail", 5, faultTrailTurns},
		{"faults/frozen-process-does-not-resend", 5, faultFrozenProcess},
		{"faults/unknown-outcome-repeats-safely-with-a-key", 10, faultRepeatUnknown},
		{"faults/reads-are-retried", 0, faultOnReads},
	}, faultErrorChecks(), faultOutageChecks(), faultEndingChecks(), faultLoadChecks(), faultCostChecks())
}

// A faultMishap is something that a network can do to a write.
type faultMishap struct {
	name   string
	action proxy.Action
	kinds  proxy.Kind
	lands  bool // the request has been applied by the time of the fault
}

// A late request is the first of its write: a held COMMIT keeps its locks, so no rival could pass it.
func faultMishaps() []faultMishap {
	return []faultMishap{
		{"request-cut", proxy.Cut, proxy.Write, false},
		{"request-black-holed", proxy.BlackHole, proxy.Write, false},
		{"request-late", proxy.DeliverLate, proxy.Step | proxy.Write, false},
		{"request-twice", proxy.Duplicate, proxy.Write, true},
		{"reply-lost", proxy.LoseReply, proxy.Write, true},
		{"reply-cut-halfway", proxy.CutReply, proxy.Write, true},
		{"reply-never-sent", proxy.WithholdReply, proxy.Write, true},
	}
}

// faultMatrix tries every mishap on every kind of write, with each thing that can happen meanwhile.
func faultMatrix() (checks []Check) {
	add := func(name string, run func(*faultRig)) {
		checks = append(checks, Check{"faults/" + name, 5, func(e *env) { run(newFaultRig(e)) }})
	}
	for _, m := range faultMishaps() {
		for _, rival := range faultRivals() {
			add(m.name+rival.name, func(r *faultRig) { r.eachWrite(func(c *faultCase) { c.suffer(m, rival) }) })
		}
		add(m.name+"-as-the-record-expires", func(r *faultRig) { r.eachWrite(m.acrossExpiry, versa.TTL(faultTTL)) })
		add(m.name+"-as-a-checked-record-changes", m.asGuardChanges)
	}
	for _, rival := range faultRivals()[1:] {
		add("request-later-still"+rival.name, func(r *faultRig) { r.eachWrite(func(c *faultCase) { c.arriveAfter(rival) }) })
	}
	return checks
}

func (m faultMishap) on(c *faultCase, meanwhile func()) {
	c.mustStrike(faultStrike{aim: c.aimAt(m.kinds), action: m.action, meanwhile: func() { c.ageIntents(); meanwhile() }}, c.send)
}

// suffer wants the result of the write and the rival in turn, in the order in which they reached the server.
func (c *faultCase) suffer(m faultMishap, rival faultRival) {
	m.on(c, func() { rival.act(c) })
	if !m.lands {
		c.rivalTakesEffect(rival)
	}
	c.wantResult(c.takesEffect())
	if m.lands {
		c.rivalTakesEffect(rival)
	}
	if c.write.idempotent && c.err == nil {
		equal(must(c.write.send(c, c.ctx, c.direct)), c.version, "the version that a repeat returns")
	}
	c.wantState()
}

// faultTTL is short enough that a clock can pass it without closing the window for settling.
const faultTTL = 10 * time.Second

// acrossExpiry wants a write that began in time to succeed, and not to bring its record back.
func (m faultMishap) acrossExpiry(c *faultCase) {
	m.on(c, func() { c.clock.advance(faultTTL) })
	if c.usesIntents() && !m.lands { // the attempt is rolled back, and the next begins too late
		c.want.main, c.want.moved, c.wantVersion = 0, true, ""
		c.wantOutcome()
		return
	}
	ok(c.err)
	wantErr(errOf(c.direct.Get(c.ctx, c.main)), versa.ErrNotFound)
	c.clock.advance(-faultTTL)
	c.wantOutcome()
}

func (m faultMishap) asGuardChanges(r *faultRig) {
	rival := faultRival{
		act:   func(c *faultCase) { must(c.direct.Replace(c.ctx, c.guard, number(2), c.guardVersion)) },
		model: func(s *faultState) { s.guardMoved = true },
	}
	for _, w := range faultAllWrites() {
		if w.guarded {
			about(w.name, func() { r.newCase(w).suffer(m, rival) })
		}
	}
}

// arriveAfter holds a request until its resend has succeeded and a rival has followed that.
func (c *faultCase) arriveAfter(rival faultRival) {
	c.mustStrike(faultStrike{aim: c.aimAt(proxy.Step | proxy.Write), action: proxy.DeliverLate, afterwards: func() { rival.act(c) }}, c.send)
	c.wantResult(c.takesEffect())
	c.rivalTakesEffect(rival)
	c.wantState()
}

// faultOnEachRequest reaches reads, refused writes and the steps of a transaction.
func faultOnEachRequest(e *env) {
	const kinds = proxy.Read | proxy.Step | proxy.Write
	r := newFaultRig(e)
	for _, w := range faultWrites() {
		about(w.name, func() {
			for n, struck := 0, true; struck; n++ {
				c := r.newCase(w)
				struck = r.strike(faultStrike{aim: faultAt(kinds).after(n, kinds), action: proxy.LoseReply}, c.send)
				require(struck || n > 0, "the fault never struck")
				c.wantOutcome()
			}
		})
	}
}

// atEachRequest runs a new case of each write across partitions with an aim at the first request
// of the kinds that follows no write, then one write, and so on, until check reports that there was no such request.
func (r *faultRig) atEachRequest(kinds proxy.Kind, check func(*faultCase, faultAim) (struck bool)) {
	for _, name := range []string{"Commit across partitions", "Transact with an idempotency key across partitions"} {
		for n, struck := 0, true; struck; n++ {
			about(fmt.Sprintf("%s, request %d", name, n), func() {
				struck = check(r.newCase(faultWriteNamed(name)), faultAt(kinds).after(n, proxy.Write))
				require(struck || n > 0, "the fault never struck")
			})
		}
	}
}

// faultOnEachSpanningRequest reaches the writes before and after the one that applies, where there are any.
func faultOnEachSpanningRequest(e *env) {
	r := newFaultRig(e)
	for _, m := range faultMishaps() {
		about(m.name, func() {
			r.atEachRequest(m.kinds, func(c *faultCase, aim faultAim) bool {
				struck := r.strike(faultStrike{aim: aim, action: m.action, meanwhile: c.ageIntents}, c.send)
				c.wantOutcome()
				c.wantWritable()
				return struck
			})
		})
	}
}

// dieAt lets no write through from the one that aim picks, and ends the call there. Readers must then see all of it or none.
func (c *faultCase) dieAt(aim faultAim) (died bool) {
	ctx, die := context.WithCancel(c.ctx)
	defer die()
	cut := c.faultsIn(aim.always(proxy.Fault{Action: proxy.Cut, Hook: die}), func() { c.sendWith(ctx) })
	if c.proxy.Counts().Writes-cut > c.writesBefore() {
		ok(c.takesEffect())
	}
	c.wantState()
	for key, n := range map[versa.Key]int{c.side: c.want.side, c.guard: 1} {
		equal(numberIn(faultRecord(c.list(c.direct, versa.Query{Partition: key.Partition}), key)), n, "the number listed in "+key.ID)
	}
	c.ageIntents()
	return cut > 0
}

func faultDeathAtEachRequest(e *env) {
	newFaultRig(e).atEachRequest(proxy.Write, func(c *faultCase, aim faultAim) bool {
		died := c.dieAt(aim)
		c.wantWritable()
		return died
	})
}

func faultSweepAfterDeaths(e *env) {
	r := newFaultRig(e)
	var cases []*faultCase
	r.atEachRequest(proxy.Write, func(c *faultCase, aim faultAim) bool {
		cases = append(cases, c)
		return c.dieAt(aim)
	})
	equal(must(versa.Stranded(e.ctx, r.direct)) == 0, r.spansPartitions, "that no row is stranded")
	must(versa.Sweep(e.ctx, r.direct))
	equal(must(versa.Stranded(e.ctx, r.direct)), 0, "rows stranded after a sweep")
	for _, c := range cases {
		about(c.write.name, c.wantState)
	}
}

// wantWritable fails unless another process can write the records of the other partitions, from what it reads of them.
func (c *faultCase) wantWritable() {
	must(c.direct.Replace(c.ctx, c.guard, number(2), c.guardVersion))
	equal(numberIn(must(c.direct.Update(c.ctx, c.side, increment))), c.want.side+1, "the next number in the other record")
}

// faultLateCommit lets the committing request go just as its resend sets out, so that the two race.
func faultLateCommit(e *env) {
	r := newFaultRig(e)
	r.eachWrite(func(c *faultCase) {
		resent, delivered := make(chan struct{}), make(chan struct{})
		hold := c.aimAt(proxy.Write).once(proxy.Fault{Action: proxy.DeliverLate, Release: resent, Delivered: func() { close(delivered) }})
		release := faultAt(proxy.Step|proxy.Write).after(c.writesBefore()+1, proxy.Write).once(proxy.Fault{Action: proxy.Cut})
		faults := r.faultsIn(func(request proxy.Request) proxy.Fault {
			if release(request).Action != proxy.Pass {
				close(resent)
			}
			return hold(request)
		}, c.send)
		equal(faults, 1, "requests held")
		ok(c.err)
		r.await(delivered, "the late request to be answered")
		c.wantOutcome()
	})
}

// faultStrandedCommit holds the committing request until the call is over. The
// server is not told that its client has gone, so a transaction keeps its locks.
func faultStrandedCommit(e *env) {
	r := newFaultRig(e)
	c := r.newCase(faultWriteNamed("Commit"))
	r.mustStrike(faultStrike{aim: faultAt(proxy.Write), action: proxy.DeliverLate}, c.send)
	c.wantOutcome()
}

// faultTrailTurns overwrites a record often and long enough to start a new list of write ids, once or twice.
func faultTrailTurns(e *env) {
	r := newFaultRig(e)
	for turns, want := range map[int]error{1: nil, 2: versa.ErrOutcomeUnknown} {
		c := r.newCase(faultWriteNamed("Update"))
		r.mustStrike(faultStrike{aim: faultAt(proxy.Write), action: proxy.LoseReply, meanwhile: func() {
			for range turns {
				for range 8 {
					c.overwrite()
				}
				r.clock.advance(time.Minute)
				c.overwrite()
			}
		}}, c.send)
		c.wantResult(want)
		c.want.main, c.wantVersion = faultOverwritten, ""
		c.wantState()
	}
}

// faultFrozenProcess wakes a caller after the time in which it may resend.
func faultFrozenProcess(e *env) {
	r := newFaultRig(e)
	const frozen = 6 * time.Minute
	r.eachWrite(func(c *faultCase) {
		r.mustStrike(faultStrike{aim: c.aimAt(proxy.Write), action: proxy.Cut, meanwhile: func() { r.clock.advance(frozen) }}, c.send)
		r.clock.advance(-frozen)
		c.wantFailure(versa.ErrOutcomeUnknown)
	})
}

func faultOnReads(e *env) {
	r := newFaultRig(e)
	reads := r.seedReads()
	for _, m := range faultMishaps() {
		for name, read := range reads {
			about(m.name+", "+name, func() { r.mustStrike(faultStrike{aim: faultAt(proxy.Read), action: m.action}, func() { ok(read()) }) })
		}
	}
}

// seedReads returns every kind of read through the proxy. One that succeeds must have found all of its records.
func (r *faultRig) seedReads() map[string]func() error {
	keys := []versa.Key{r.key("read/1"), r.key("read/2")}
	for _, key := range keys {
		must(r.direct.Create(r.ctx, key, number(faultSeeded)))
	}
	found := func(want int, err error, records ...versa.Record) error {
		if err == nil {
			equal(len(records), want, "records found")
			equal(numberIn(records[want-1]), faultSeeded, "the number read")
		}
		return err
	}
	return map[string]func() error{
		"Get":     func() error { rec, err := r.faulty.Get(r.ctx, keys[0]); return found(1, err, rec) },
		"GetMany": func() error { records, err := r.faulty.GetMany(r.ctx, keys); return found(2, err, records...) },
		"List": func() error {
			page, err := r.faulty.List(r.ctx, versa.Query{Partition: r.partition, Prefix: "read/"})
			return found(2, err, page.Records...)
		},
	}
}

// The commit inserts nothing, so no duplicate key can stop its second copy.
func faultCommitCopied(e *env) {
	r, a, b := newFaultRig(e), e.key("a"), e.key("b")
	first, second := must(r.direct.Create(e.ctx, a, number(0))), must(r.direct.Create(e.ctx, b, number(0)))
	rival := make(chan error, 1)
	r.proxy.SetRule(proxy.Once(proxy.Write, proxy.Fault{Action: proxy.Duplicate, Hook: func() {
		rival <- errOf(r.direct.Put(e.ctx, a, number(2)))
	}}))
	must(r.faulty.Commit(e.ctx, []versa.Op{versa.ReplaceOp(a, number(1), first), versa.ReplaceOp(b, number(1), second)}))
	equal(len(rival), 1, "faults")
	ok(<-rival)
	equal(numberIn(must(r.direct.Get(e.ctx, a))), 2, "the record that a rival overwrote between the copies")
	equal(numberIn(must(r.direct.Get(e.ctx, b))), 1, "the other record")
}
