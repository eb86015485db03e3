package retry

import (
	"sync"
	"sync/atomic"
	"time"
)

// Amounts are in tenths of a retry.
const (
	retryCost     = 10
	budgetSize    = 500 * retryCost
	callRefund    = 2
	successRefund = 2 * retryCost
)

const (
	maxProbes     = 30
	probeInterval = 100 * time.Millisecond
)

// A Budget keeps retries from multiplying the load on a server that is down.
// It holds up to 500 retries. Each call adds a fifth of a retry, and each answer from
// the server adds two. A call's first attempt costs nothing. So during a long outage,
// 1.2 requests are sent for each call.
//
// Many concurrent callers can empty it in a moment, even in a short outage. So an
// empty Budget still allows 30 retries as probes, a tenth of a second apart. If one
// of them finds that the server is back, the Budget refills and the others can retry.
//
// The zero Budget is full. It is safe for concurrent use.
type Budget struct {
	inUse atomic.Bool // spares a full Budget the lock

	mu        sync.Mutex
	spent     int
	probes    int // since the last success
	lastProbe time.Time
}

// Called records the start of a call.
func (b *Budget) Called() { b.refund(callRefund) }

// Succeeded records a request that the server answered.
func (b *Budget) Succeeded() { b.refund(successRefund) }

// Spend takes one retry, and reports whether there was one to take.
func (b *Budget) Spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inUse.Store(true)
	switch {
	case !b.isEmpty():
		b.spent += retryCost
	case b.probes < maxProbes && time.Since(b.lastProbe) >= probeInterval:
		b.probes, b.lastProbe = b.probes+1, time.Now()
	default:
		return false
	}
	return true
}

// Exhausted reports whether the Budget is empty and has used all its probes. A retry is
// then not worth waiting for.
func (b *Budget) Exhausted() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.isEmpty() && b.probes == maxProbes
}

func (b *Budget) isEmpty() bool { return b.spent+retryCost > budgetSize }

func (b *Budget) refund(amount int) {
	if !b.inUse.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent = max(0, b.spent-amount); amount == successRefund {
		b.probes = 0
	}
	b.inUse.Store(b.spent > 0 || b.probes > 0)
}
