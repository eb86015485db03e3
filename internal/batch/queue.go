package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A size is that of an item or of a batch.
type size struct{ keys, bytes int }

// A queue holds the items that wait for a lane.
type queue[In, Out any] struct {
	send func(ctx context.Context, batch []In) []Out // returns an answer for each item
	keep func(In) (In, size)                         // returns a copy that may outlive its caller
	most size                                        // of a batch; an item past it goes by itself
	pace *Pace

	spare sync.Pool // of waiters that were answered

	mu         sync.Mutex
	waiting    []*waiter[In, Out]
	lastBatch  int
	inFlight   int  // lanes in use
	epoch      int  // rises at each stall; the lanes of an earlier epoch no longer count
	progressed bool // whether a lane has been taken since the last check for a stall
	checkDue   bool // whether such a check is scheduled
}

type waiter[In, Out any] struct {
	in    In
	size  size
	out   Out
	done  chan struct{}
	batch *SharedContext // nil until it is sent
}

// A status is what became of an item. The last two happen only when the caller's context ends.
type status int

const (
	answered  status = iota
	withdrawn        // never sent
	abandoned        // sent, with no answer yet
)

// do returns the answer to an item. While a lane is free, alone sends it, on the caller's goroutine.
func (q *queue[In, Out]) do(ctx context.Context, in In, alone func(context.Context, In) Out) (Out, status) {
	q.mu.Lock()
	if len(q.waiting) == 0 && q.hasFreeLane() {
		epoch := q.takeLane()
		q.mu.Unlock()
		defer q.freeLane(epoch)
		return alone(ctx, in), answered
	}
	w, reused := q.spare.Get().(*waiter[In, Out])
	if !reused {
		w = &waiter[In, Out]{done: make(chan struct{}, 1)}
	}
	w.in, w.size = q.keep(in)
	q.waiting = append(q.waiting, w)
	q.dispatch()
	q.scheduleCheck()
	q.mu.Unlock()
	return q.await(ctx, w)
}

func (q *queue[In, Out]) await(ctx context.Context, w *waiter[In, Out]) (out Out, _ status) {
	select {
	case <-w.done:
		out, *w = w.out, waiter[In, Out]{done: w.done}
		q.spare.Put(w)
		return out, answered
	case <-ctx.Done():
		return out, q.leave(w)
	}
}

func (q *queue[In, Out]) leave(w *waiter[In, Out]) status {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.batch == nil {
		i := slices.Index(q.waiting, w)
		q.waiting = slices.Delete(q.waiting, i, i+1)
		return withdrawn
	}
	w.batch.Leave()
	return abandoned
}

// takeLane needs q.mu.
func (q *queue[In, Out]) takeLane() (epoch int) {
	q.inFlight++
	q.progressed = true
	return q.epoch
}

// freeLane also sends what waited for the lane.
func (q *queue[In, Out]) freeLane(epoch int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if epoch == q.epoch {
		q.inFlight--
	}
	q.dispatch()
}

// Even on a fast network a second lane lets the server and this process work at the
// same time. It is used only where it splits no useful batch: when there are hardly
// any callers, or enough for two batches.
const (
	tinyBatch = 2
	fullBatch = 28
)

// hasFreeLane needs q.mu.
func (q *queue[In, Out]) hasFreeLane() bool {
	return q.pace.allows(q.inFlight+1, q.lastBatch <= tinyBatch || len(q.waiting) >= fullBatch)
}

// dispatch fills the free lanes. It needs q.mu.
func (q *queue[In, Out]) dispatch() {
	for len(q.waiting) > 0 && q.hasFreeLane() {
		go q.sendBatch(q.nextBatch(), q.takeLane())
	}
}

// nextBatch takes as many waiters from the queue as fit one request. It needs q.mu.
func (q *queue[In, Out]) nextBatch() []*waiter[In, Out] {
	n, total := 1, q.waiting[0].size
	for ; n < len(q.waiting); n++ {
		total = size{total.keys + q.waiting[n].size.keys, total.bytes + q.waiting[n].size.bytes}
		if total.keys > q.most.keys || total.bytes > q.most.bytes {
			break
		}
	}
	batch := slices.Clone(q.waiting[:n])
	q.waiting, q.lastBatch = slices.Delete(q.waiting, 0, n), n
	shared := NewSharedContext(n)
	for _, w := range batch {
		w.batch = shared
	}
	return batch
}

func (q *queue[In, Out]) sendBatch(batch []*waiter[In, Out], epoch int) {
	items, shared := make([]In, len(batch)), batch[0].batch
	for i, w := range batch {
		items[i] = w.in
	}
	answers := q.send(shared.Context, items)
	shared.Cancel()
	for i, w := range batch {
		w.out = answers[i]
		w.done <- struct{}{}
	}
	// The callers just woken often have another item at once. Letting them run
	// first makes the next batch fuller.
	if len(batch) > 1 {
		runtime.Gosched()
	}
	q.freeLane(epoch)
}

// scheduleCheck keeps waiters from hanging behind a locked row or a dead connection. It needs q.mu.
func (q *queue[In, Out]) scheduleCheck() {
	if !q.checkDue {
		q.checkDue, q.progressed = true, false
		time.AfterFunc(q.pace.stallTime(), q.checkStall)
	}
}

func (q *queue[In, Out]) checkStall() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.checkDue = false
	if len(q.waiting) > 0 && !q.progressed {
		q.epoch, q.inFlight = q.epoch+1, 0
		q.dispatch()
	}
	if len(q.waiting) > 0 {
		q.scheduleCheck()
	}
}
