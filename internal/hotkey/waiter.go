package hotkey

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/batch"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
)

// A waiter is an update or a transaction in a queue.
type waiter struct {
	op        string
	update    updateTurn
	tx        *txTurn // nil for an update
	joined    time.Time
	returning bool // the queue went on without it once

	state   atomic.Int32
	shared  atomic.Pointer[batch.SharedContext] // of the combination that it is in
	turn    chan struct{}                       // asks the caller to run its function
	decided chan struct{}                       // says that it has run, or is closed when the caller has left
	done    chan answer
}

// An updateTurn holds what an update's function is given, and what it decides.
type updateTurn struct {
	commit.Update
	current  *driver.Row
	decision commit.Decision
}

// The states of a waiter.
const (
	waiting  int32 = iota
	included       // its value is in a write that may be sent
	gone
)

// An answer ends a waiter's stay in the queue.
type answer struct {
	row         driver.Row
	err         error
	tally       request.Tally // its share of the failures and the cost
	alone       bool          // it must go by itself
	late        bool          // the queue has gone on without its function
	solo        bool          // a transaction's next turn must have a commit to itself
	unconfirmed bool          // a transaction saw only stored records, and no commit has vouched for them
}

func newWaiter(op string, hasFunction bool) *waiter {
	w := &waiter{op: op, joined: time.Now(), done: make(chan answer, 1)}
	if hasFunction {
		w.turn, w.decided = make(chan struct{}, 1), make(chan struct{}, 1)
	}
	return w
}

func newUpdateWaiter(op string, u *commit.Update) *waiter {
	w := newWaiter(op, u.Func != nil)
	w.update.Update = *u
	w.update.Fixed.Value.Text = bytes.Clone(u.Fixed.Value.Text) // a caller whose context has ended may reuse its buffer
	return w
}

func (w *waiter) runFunction() {
	if w.tx != nil {
		w.tx.run()
	} else {
		w.update.decision = w.update.Func(w.update.current)
	}
}

// await is the caller's side: it runs the function when asked, and returns the answer.
func (w *waiter) await(ctx context.Context) answer {
	defer w.leave()
	for {
		select {
		case <-w.turn:
			w.runFunction()
			w.decided <- struct{}{}
		case a := <-w.done:
			return a
		case <-ctx.Done():
			if w.state.Swap(gone) == included {
				return answer{err: errs.New(errs.ErrOutcomeUnknown, ctx.Err())}
			}
			return answer{err: errs.New(nil, ctx.Err())}
		}
	}
}

// leave runs however the caller goes, by a panic too.
func (w *waiter) leave() {
	w.state.Store(gone)
	if w.decided != nil {
		close(w.decided)
	}
	w.leaveShared()
}

// enter makes waiters the callers of a shared context, which has counted them already.
func enter(shared *batch.SharedContext, waiters []*waiter) {
	for _, w := range waiters {
		if w.shared.Store(shared); w.state.Load() == gone {
			w.leaveShared()
		}
	}
}

func (w *waiter) leaveShared() {
	if shared := w.shared.Swap(nil); shared != nil {
		shared.Leave()
	}
}
