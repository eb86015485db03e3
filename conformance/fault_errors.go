package conformance

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/retry"
)

func faultErrorChecks() []Check {
	return []Check{
		{"retries/transient-error-before-applying", 5, faultErrorsBefore},
		{"retries/transient-error-after-applying", 5, faultErrorsAfter},
		{"retries/transient-error-inside-a-transaction", 5, faultErrorsInTransaction},
		{"retries/doubt-outlasts-a-later-error", 5, faultErrorsInDoubt},
		{"retries/transient-error-on-a-read", 0, faultErrorsOnReads},
		{"retries/transient-error-on-connecting", 5, faultErrorsOnConnecting},
		{"retries/last-error-tells-unavailable-from-unknown", 5, faultLastError},
		{"retries/sent-write-is-unknown-and-sdk-does-not-resend", 5, faultSentOnce},
		{"retries/permanent-error-is-not-retried", 5, faultPermanentErrors},
		{"retries/retry-after-is-honoured", 0, faultRetryAfter},
		{"retries/a-call-overrides-the-policy", 0, faultPolicyOverride},
	}
}

var (
	faultNoRetries = retry.Policy{MaxAttempts: 1}

	faultConnecting = proxy.Request{Kind: proxy.Connect}
	faultLoneWrite  = proxy.Request{Kind: proxy.Write}
	faultCommit     = proxy.Request{Kind: proxy.Write, Transaction: true}
)

// eachError runs check on each of the service's errors that wanted accepts.
func (r *faultRig) eachError(wanted func(proxy.ServerError) bool, check func(proxy.ServerError)) {
	for _, e := range r.proxy.Errors() {
		if wanted(e) {
			about(e.Name, func() { check(e) })
		}
	}
}

func faultTransient(e proxy.ServerError) bool { return e.Class != retry.Permanent }
func faultOfWrites(e proxy.ServerError) bool  { return e.Fits(faultLoneWrite) || e.Fits(faultCommit) }

// faultOfReads also holds for an error that only some reads can get.
func faultOfReads(e proxy.ServerError) bool {
	return e.Fits(proxy.Request{Kind: proxy.Read}) || (!faultOfWrites(e) && !e.Fits(faultConnecting))
}

func faultTransientOfWrites(e proxy.ServerError) bool { return faultTransient(e) && faultOfWrites(e) }

// faultWriteFor returns the simplest write that can get an error.
func faultWriteFor(e proxy.ServerError) faultWrite {
	if e.Fits(faultCommit) && !e.Fits(faultLoneWrite) {
		return faultWriteNamed("Commit")
	}
	return faultWriteNamed("Replace")
}

// writesSurvive gives an error once to each kind of write that can get it.
func (r *faultRig) writesSurvive(e proxy.ServerError, action proxy.Action) {
	struck := false
	r.eachWrite(func(c *faultCase) {
		struck = r.strike(faultStrike{aim: c.aimAt(proxy.Write).and(e.Fits), action: action, error: e}, c.send) || struck
		c.wantOutcome()
	})
	require(struck, "the fault never struck")
}

func faultErrorsBefore(env *env) {
	r := newFaultRig(env)
	r.eachError(faultTransientOfWrites, func(e proxy.ServerError) { r.writesSurvive(e, proxy.Reject) })
}

// faultErrorsInTransaction fails a step that has run, and so leaves its locks for the backend to release.
func faultErrorsInTransaction(env *env) {
	r := newFaultRig(env)
	if r.newCase(faultWriteNamed("Commit")).send(); r.proxy.Counts().Steps == 0 {
		notApplicable("the backend sends a commit as one request")
	}
	r.eachError(faultTransientOfWrites, func(e proxy.ServerError) {
		c := r.newCase(faultWriteNamed("Commit"))
		r.mustStrike(faultStrike{aim: faultAt(proxy.Step), action: proxy.FailAfter, error: e}, c.send)
		c.wantOutcome()
	})
}

// faultErrorsInDoubt wants no later error to be taken for proof that an earlier attempt failed.
func faultErrorsInDoubt(env *env) {
	// An error that stands for a lost race spends no attempt, and ends only at the contention timeout.
	r := newFaultRig(env, versa.WithRetry(retry.Policy{MaxAttempts: 3}), versa.WithContentionTimeout(50*time.Millisecond))
	r.eachError(func(e proxy.ServerError) bool { return e.Class != retry.PerhapsApplied && faultOfWrites(e) }, func(e proxy.ServerError) {
		c := r.newCase(faultWriteFor(e))
		rejectResends := func() { r.proxy.SetRule(proxy.Always(proxy.Write, proxy.Fault{Action: proxy.Reject, Error: e})) }
		r.proxy.ResetCounts()
		r.mustStrike(faultStrike{aim: faultAt(proxy.Write), action: proxy.Cut, meanwhile: rejectResends}, c.send)
		require(r.proxy.Counts().Faults > 1, "the write was not sent again")
		c.wantFailure(versa.ErrOutcomeUnknown)
	})
}

func faultErrorsAfter(env *env) {
	r := newFaultRig(env)
	r.eachError(func(e proxy.ServerError) bool { return e.Class == retry.PerhapsApplied }, func(e proxy.ServerError) {
		r.writesSurvive(e, proxy.FailAfter)
	})
}

func faultErrorsOnReads(env *env) {
	r := newFaultRig(env)
	reads := r.seedReads()
	r.eachError(func(e proxy.ServerError) bool { return faultTransient(e) && faultOfReads(e) }, func(e proxy.ServerError) {
		struck := false
		for name, read := range reads {
			about(name, func() {
				struck = r.strike(faultStrike{aim: faultAt(proxy.Read).and(e.Fits), action: proxy.Reject, error: e}, func() { ok(read()) }) || struck
			})
		}
		require(struck, "the fault never struck")
	})
}

func faultErrorsOnConnecting(env *env) {
	r := newFaultRig(env)
	wanted := func(e proxy.ServerError) bool { return faultTransient(e) && e.Fits(faultConnecting) }
	if !slices.ContainsFunc(r.proxy.Errors(), wanted) {
		notApplicable("this service has no error for a new connection")
	}
	r.eachError(wanted, func(e proxy.ServerError) {
		r.reopen()
		c := r.newCase(faultWriteFor(e))
		r.faultsIn(faultAim(e.Fits).always(proxy.Fault{Action: proxy.Reject, Error: e}), c.send)
		c.wantFailure(versa.ErrUnavailable)
		r.mustStrike(faultStrike{aim: e.Fits, action: proxy.Reject, error: e}, c.send)
		c.wantOutcome()
	})
}

// faultLastError turns retries off, so that the caller sees what the backend made of each error.
func faultLastError(env *env) {
	r := newFaultRig(env)
	results := map[retry.Class]error{retry.NotApplied: versa.ErrUnavailable, retry.PerhapsApplied: versa.ErrOutcomeUnknown}
	r.eachError(faultTransientOfWrites, func(e proxy.ServerError) {
		r.newCase(faultWriteFor(e)).failOnce(proxy.Fault{Action: proxy.Reject, Error: e}, results[e.Class])
	})
}

func faultSentOnce(e *env) {
	newFaultRig(e).eachWrite(func(c *faultCase) { c.failOnce(proxy.Fault{Action: proxy.Cut}, versa.ErrOutcomeUnknown) })
}

// failOnce wants a write with no retries to be sent once, and to end in want.
func (c *faultCase) failOnce(f proxy.Fault, want error) {
	ctx := retry.WithPolicy(c.ctx, faultNoRetries)
	writes := 1
	if c.usesIntents() {
		writes++ // the one that would abort it
	}
	equal(c.faultsIn(c.aimAt(proxy.Write).always(f), func() { c.sendWith(ctx) }), writes, "writes sent with retries off")
	c.wantFailure(want)
}

func faultPermanentErrors(env *env) {
	r := newFaultRig(env)
	reads := r.seedReads()
	r.eachError(func(e proxy.ServerError) bool { return !faultTransient(e) }, func(e proxy.ServerError) {
		if e.Fits(faultConnecting) {
			r.reopen()
		}
		writes := []faultWrite{faultWriteFor(e)}
		if e.Fits(faultLoneWrite) {
			writes = append(writes, faultWriteNamed("Update"), faultWriteNamed("Commit"))
		}
		for _, w := range writes {
			c := r.newCase(w)
			about(w.name, func() { r.wantPermanent(e, proxy.Connect|proxy.Write, func() error { c.send(); return c.err }) })
			c.wantState()
		}
		if faultOfReads(e) {
			for name, read := range reads {
				about(name, func() { r.wantPermanent(e, proxy.Read, read) })
			}
		}
	})
}

// wantPermanent wants no request repeated, and an error that invites no retry and says nothing of the record.
func (r *faultRig) wantPermanent(e proxy.ServerError, kinds proxy.Kind, call func() error) {
	var err error
	var seen sync.Map
	var repeats atomic.Int64
	note := func(request proxy.Request) bool {
		name := request.Text
		if !request.Is(proxy.Read) {
			name = "" // reads of several keys may be several requests
		}
		if _, again := seen.LoadOrStore(name, true); again {
			repeats.Add(1)
		}
		return true
	}
	sent := r.faultsIn(faultAt(kinds).and(e.Fits).and(note).always(proxy.Fault{Action: proxy.Reject, Error: e}), func() { err = call() })
	require(sent > 0, "the fault never struck")
	equal(repeats.Load(), 0, "requests repeated")
	require(err != nil, "the call succeeded")
	for _, kind := range []error{versa.ErrUnavailable, versa.ErrOutcomeUnknown, versa.ErrNotFound, versa.ErrConflict} {
		require(!errors.Is(err, kind), "got the error <%v>, which must not be <%v>", err, kind)
	}
	for _, kind := range []error{versa.ErrDenied, versa.ErrNoTable} {
		equal(errors.Is(err, kind), errors.Is(e.Kind, kind), fmt.Sprintf("whether <%v> is <%v>", err, kind))
	}
}

// faultRetryAfter uses a wrapper where the service has no way to ask for a wait.
func faultRetryAfter(env *env) {
	asks := func(e proxy.ServerError) bool { return e.RetryAfter > 0 }
	p := must(proxy.New(env.url))
	if !slices.ContainsFunc(p.Errors(), asks) {
		ok(p.Close())
		p = proxy.ForStore()
	}
	r := faultRigOn(env, p)
	r.eachError(asks, func(e proxy.ServerError) {
		c := r.newCase(faultWriteFor(e))
		e.RetryAfter = time.Hour // beyond the policy
		equal(r.faultsIn(proxy.Always(proxy.Write, proxy.Fault{Action: proxy.Reject, Error: e}), c.send), 1, "writes sent")
		c.wantFailure(versa.ErrUnavailable)

		e.RetryAfter = 100 * time.Millisecond
		waited := r.waitAfter(proxy.Fault{Action: proxy.Reject, Error: e}, c.send)
		require(waited >= e.RetryAfter, "the write was sent again after %v, though the server asked for %v", waited, e.RetryAfter)
		c.wantOutcome()
	})
}

// waitAfter gives the first write a fault, and returns how much later the last was sent.
func (r *faultRig) waitAfter(f proxy.Fault, call func()) time.Duration {
	var first, last atomic.Pointer[time.Time]
	r.faultsIn(func(request proxy.Request) proxy.Fault {
		if request.Is(proxy.Write) {
			if last.Store(new(time.Now())); first.CompareAndSwap(nil, last.Load()) {
				return f
			}
		}
		return proxy.Fault{}
	}, call)
	require(first.Load() != nil, "the fault never struck")
	return last.Load().Sub(*first.Load())
}

func faultPolicyOverride(e *env) {
	const usual = 3
	r := newFaultRig(e, versa.WithRetry(retry.Policy{MaxAttempts: usual}))
	reject := proxy.Always(proxy.Write, proxy.Fault{Action: proxy.Reject, Error: r.notAppliedError()})
	for _, w := range []string{"Replace", "Update"} {
		c := r.newCase(faultWriteNamed(w))
		for _, attempts := range []int{1, usual + 2} {
			about(fmt.Sprintf("%s with %d attempts", w, attempts), func() {
				ctx := retry.WithPolicy(r.ctx, retry.Policy{MaxAttempts: attempts})
				equal(r.faultsIn(reject, func() { c.sendWith(ctx) }), attempts, "writes sent")
				c.wantFailure(versa.ErrUnavailable)
				equal(r.faultsIn(reject, c.send), usual, "writes sent by the next call, which has no override")
				c.wantFailure(versa.ErrUnavailable)
			})
		}
	}
}
