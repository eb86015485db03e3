package versa

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// RunTx is the mechanism beneath the SQL backends' InTx, which is what users call.
//
// It runs fn in a transaction from begin, with a Repository that works inside
// it, and commits. After a transient failure it runs fn again in a new
// transaction, as often as the retry policy allows. A receipt written just
// before the commit settles a lost reply to it. If the caller's own SQL has or
// may have committed, fn does not run again, and the error is [ErrOutcomeUnknown].
//
// begin marks its errors as a [driver.Store] does. Its context lasts for the whole call.
func RunTx[T driver.Tx](ctx context.Context, r Repository, begin func(context.Context) (T, error), fn func(tx T, inside Repository) error) error {
	return r.view().do(ctx, OpSQL, Key{}, func(c *call) error {
		for {
			transient, err := runTxOnce(c, begin, fn)
			if !transient {
				return err
			}
			if err := c.pause(err); err != nil {
				return err
			}
		}
	})
}

// A txRun is one run of the function, in one transaction.
type txRun struct {
	*call
	tx      driver.Tx
	release func()
	early   atomic.Pointer[txReceipt] // set once SQL that may commit unseen is to be sent
}

// runTxOnce reports a transient failure only if nothing of the transaction can ever commit.
func runTxOnce[T driver.Tx](c *call, begin func(context.Context) (T, error), fn func(T, Repository) error) (transient bool, err error) {
	tx, err := begin(c.ctx)
	if err != nil {
		return true, err
	}
	run := &txRun{call: c, tx: tx, release: sync.OnceFunc(func() { _ = tx.Close() })}
	defer run.release()
	if exposer, ok := run.tx.(driver.Exposer); ok {
		exposer.SetReceipt(run.earlyReceipt)
	}
	inside := c.within(tx)
	defer inside.gate.shut()

	if err = fn(tx, inside); err != nil || tx.Failure() != nil {
		return run.rollBack(sortTxFailure(tx, err))
	}
	if !c.gate.enter() {
		return run.rollBack(false, failure(ErrClosed, nil))
	}
	defer c.gate.leave()
	return run.commitTx()
}

// sortTxFailure lets the server's error decide, even if the function has hidden it.
func sortTxFailure(tx driver.Tx, fnErr error) (transient bool, err error) {
	cause := tx.Failure()
	if cause != nil && (fnErr == nil || retry.ClassOf(cause) != retry.Permanent) {
		return true, cause
	}
	return false, fnErr
}

// within returns the call's repository as it is inside tx, where it neither retries nor merges.
func (c *call) within(tx driver.Tx) *repository {
	e := *c.engine
	e.store, e.inTx, e.gate = tx, true, newGate()
	e.eventualReader, e.queues, e.lines = nil, queues{}, nil
	e.retry = c.backoff.Policy
	e.retry.MaxAttempts = 1
	return &repository{engine: &e, namespace: c.namespace}
}

// A txReceipt is a tombstone under a fresh key, which exists if its transaction committed.
type txReceipt struct {
	swap driver.Swap
	sent stopwatch
}

func (r *txRun) newTxReceipt() *txReceipt {
	key := driver.Key{Namespace: r.namespace, Partition: rand.Text(), Kind: driver.Receipt, ID: "commit"}
	return &txReceipt{r.check(base{key: key}, r.now()), r.startStopwatch()}
}

func (r *txRun) earlyReceipt() driver.Swap {
	r.early.CompareAndSwap(nil, r.newTxReceipt())
	return r.early.Load().swap
}

func (r *txRun) commitTx() (transient bool, err error) {
	receipt, timeout := r.newTxReceipt(), r.backoff.Policy.AttemptTimeout
	if _, err := account(r.call, r.askWrite(r.ctx, timeout, r.tx.Write, []driver.Swap{receipt.swap})); err != nil {
		return r.rollBack(true, err)
	}
	cause := ask(r.ctx, r.engine, timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, r.tx.Commit(ctx) }).err
	if cause == nil {
		r.sweeps.owed.Store(true)
		return false, nil
	}
	// What ended the transaction may be a first copy of this very request.
	if retry.ClassOf(cause) == retry.PerhapsApplied || errors.Is(cause, driver.ErrTxEnded) {
		committed, err := r.settleTx(receipt, cause)
		if err != nil {
			return false, err
		}
		if r.countSettled(); committed {
			return false, nil
		}
	}
	return r.rollBack(true, cause)
}

// rollBack passes on a failure only if the caller's SQL has committed nothing.
func (r *txRun) rollBack(transient bool, cause error) (bool, error) {
	r.release()
	switch ended, err := r.endedEarly(cause); {
	case err != nil:
		return false, err
	case !ended:
		return transient, cause
	}
	why := driver.ErrTxEnded
	if !errors.Is(cause, why) {
		why = fmt.Errorf("%w; after that: %w", why, textOf(cause))
	}
	if err := r.ctx.Err(); err != nil {
		why = joinCauses(err, why)
	}
	return false, failure(ErrOutcomeUnknown, why)
}

// endedEarly reports whether the caller's SQL ended the transaction. Its error is [ErrOutcomeUnknown].
func (r *txRun) endedEarly(cause error) (bool, error) {
	early := r.early.Load()
	if ended := errors.Is(r.tx.Failure(), driver.ErrTxEnded); ended || early == nil {
		return ended, nil
	}
	if !r.gate.enter() {
		return false, failure(ErrOutcomeUnknown, textOf(ErrClosed))
	}
	defer r.gate.leave()
	return r.settleTx(early, textOf(cause))
}

// textOf hides an error's kind, which would say that nothing was applied, and its key, which Redact could no longer find.
func textOf(err error) error { return errors.New(Redact(err)) }

// settleTx inserts a rival of the receipt. That waits for the transaction to
// end, and succeeds only if it was rolled back. Its error is [ErrOutcomeUnknown].
func (r *txRun) settleTx(receipt *txReceipt, cause error) (committed bool, err error) {
	r.release() // settling needs a connection, and this one may be the pool's last
	rival := r.check(base{key: receipt.swap.Row.Key}, r.now())
	r.unshared, r.settling = true, true
	defer func() { r.settling = false }()
	var rows []driver.Row
	err = r.persist(func() error {
		if _, err := r.sendWrite([]driver.Swap{rival}); err != nil {
			return err
		}
		var err error
		rows, err = account(r.call, r.askRead(r.ctx, r.backoff.Policy.AttemptTimeout, []driver.Key{rival.Row.Key}, false))
		if err == nil && !rows[0].Exists() {
			return errors.New("the receipt's key is still free")
		}
		return err
	})
	if err != nil {
		return false, unknown(err)
	}
	committed = rows[0].Version == receipt.swap.Row.Version
	if !committed && receipt.sent.elapsed() > settleWindow {
		return false, failure(ErrOutcomeUnknown, joinCauses(errTooLate, cause))
	}
	return committed, nil
}
