package conformance

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/driver"
)

func faultLoadChecks() []Check {
	return []Check{
		{"faults/reply-lost-to-a-merged-batch", 5, faultMergedBatch},
		{"faults/reply-lost-to-combined-updates", 5, faultCombinedUpdates},
		{"faults/1000-updates-count-exactly-from-one-writer", 5, func(e *env) { faultCountExactly(e, 1, 1) }},
		{"faults/1000-updates-count-exactly-from-16-writers", 5, func(e *env) { faultCountExactly(e, 16, 4) }},
	}
}

// faultCountExactly loses a tenth of the replies to writes, under the default settings.
func faultCountExactly(e *env, writers, repositories int) {
	const updates, seed = 1000, 1
	r := newFaultRig(e)
	repos := make([]versa.Repository, repositories)
	for i := range repos {
		repos[i] = r.openBehindProxy()
	}
	key := e.key("counter")
	var started atomic.Int64
	var returned sync.Map
	lost := r.faultsIn(proxy.Sometimes(seed, 0.1, proxy.Write, proxy.Fault{Action: proxy.LoseReply}), func() {
		together(writers, func(i int) {
			for started.Add(1) <= updates {
				n := numberIn(must(repos[i%repositories].Update(e.ctx, key, increment)))
				_, again := returned.LoadOrStore(n, true)
				require(!again, "two updates returned %d", n)
			}
		})
	})
	equal(numberIn(e.get(key)), updates, "the counter")
	sent := r.proxy.Counts().Writes
	require(lost > sent/20, "only %d replies to %d writes were lost", lost, sent)
}

// faultCrowd is how many callers set out together, so that some must share a request.
const faultCrowd = 32

// loseRepliesUntil plays rounds with every write's reply lost, until calls have shared a request in one.
func (r *faultRig) loseRepliesUntil(round func(n int) (shared bool)) {
	const rounds = 50
	r.proxy.SetLatency(time.Millisecond)
	r.proxy.SetRule(proxy.Always(proxy.Write, proxy.Fault{Action: proxy.LoseReply}))
	for n := range rounds {
		if r.proxy.ResetCounts(); round(n) {
			return
		}
	}
	failf("in %d rounds of %d callers, none shared a write", rounds, faultCrowd)
}

// faultMergedBatch mixes writes that apply with writes that are refused: each must learn its own fate.
func faultMergedBatch(e *env) {
	store := versa.Driver(e.repo)
	if _, merges := store.(driver.Merger); !merges || store.Limits().Lanes == 0 {
		notApplicable("the backend does not merge writes to different records")
	}
	r := newFaultRig(e, versa.WithMerging(true))
	r.loseASharedReply("Create", "Replace", "Delete")
	if _, groups := store.(driver.Grouper); groups && r.spansPartitions { // commits are not grouped where there may be intents
		r.loseASharedReply("Commit", "Transact")
	}
}

// loseASharedReply sends crowds of the named writes. A rival has gone before every other one of each kind.
func (r *faultRig) loseASharedReply(writes ...string) {
	var shared atomic.Bool
	r.afterAttempt.Store(new(func(a *versa.Attempt, err error) {
		if a.Request == versa.WriteRequest && a.Shared > 1 && err != nil {
			shared.Store(true)
		}
	}))
	overwrite := faultRivals()[1]
	r.loseRepliesUntil(func(int) bool {
		cases := make([]*faultCase, faultCrowd)
		together(faultCrowd, func(i int) {
			if cases[i] = r.newCase(faultWriteNamed(writes[i/2%len(writes)])); i%2 == 0 {
				overwrite.act(cases[i])
				cases[i].rivalTakesEffect(overwrite)
			}
		})
		together(faultCrowd, func(i int) { cases[i].send() })
		together(faultCrowd, func(i int) { about(cases[i].write.name, cases[i].wantOutcome) })
		return shared.Load()
	})
}

func faultCombinedUpdates(e *env) {
	r := newFaultRig(e, versa.WithMerging(true))
	r.loseRepliesUntil(func(n int) bool {
		key := e.key(fmt.Sprint("counter", n))
		together(faultCrowd, func(int) { must(r.faulty.Update(e.ctx, key, increment)) })
		equal(numberIn(e.get(key)), faultCrowd, "the counter")
		return r.proxy.Counts().Faults < faultCrowd
	})
}
