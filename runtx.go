package versa

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// RunTx is the mechanism beneath the SQL backends' InTx, which is what users call.
//
// It runs fn in a transaction from begin, with a Repository that works inside
// it, and commits. After a transient failure it runs fn again in a new
// transaction, as often as the retry policy allows. A receipt written just
// before the commit settles a lost reply to it. Once fn has run SQL that may
// commit, it does not run again, and any failure is [ErrOutcomeUnknown].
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
	release func() error // closes tx, once
}

// runTxOnce reports a transient failure only if nothing of the transaction can ever commit.
func runTxOnce[T driver.Tx](c *call, begin func(context.Context) (T, error), fn func(T, Repository) error) (transient bool, err error) {
	tx, release, err := beginSession(c, begin)
	if err != nil {
		return true, err
	}
	defer release() //nolint:errcheck // rollBack has looked at it.
	run := &txRun{call: c, tx: tx, release: release}
	inside := c.within(tx)
	defer inside.gate.shut()

	if err = fn(tx, inside); err != nil || tx.Failure() != nil {
		return run.rollBack(sortTxFailure(tx, err))
	}
	if !c.gate.enter() {
		return run.rollBack(false, failure(ErrClosed, nil))
	}
	defer c.gate.leave()
	if transient, err := run.commitTx(); err != nil {
		return transient, err
	}
	_ = release() // the sweep needs a connection, and this one may be the pool's last
	c.noteTx(inside.sweeps)
	return false, nil
}

// beginSession gets a connection as one attempt. release closes it, and may be called again.
func beginSession[T io.Closer](c *call, begin func(context.Context) (T, error)) (session T, release func() error, err error) {
	// The session outlives the attempt, whose context an interceptor may then end.
	ctx, cancel := context.WithCancel(c.ctx)
	begun := false
	release = sync.OnceValue(func() error {
		defer cancel()
		if !begun {
			return nil
		}
		return session.Close()
	})
	session, err = attempt(c, BeginRequest, func(attemptCtx context.Context) reply[T] {
		defer context.AfterFunc(attemptCtx, cancel)()
		c.counts.requests.Add(1)
		session, err := begin(ctx)
		begun = err == nil
		return reply[T]{value: session, err: err, shared: 1}
	})
	if err != nil {
		_ = release()
	}
	return session, release, err
}

// sortTxFailure lets the server's error decide, even if the function has hidden it.
func sortTxFailure(tx driver.Tx, fnErr error) (transient bool, err error) {
	cause := tx.Failure()
	if cause != nil && (fnErr == nil || retry.ClassOf(cause) != retry.Permanent) {
		return true, cause
	}
	return false, functionError(tx, fnErr)
}

// functionError returns a function's error as it is, unless that only passes on the failure of tx.
func functionError(tx driver.Tx, fnErr error) error {
	if fnErr != nil && fnErr == tx.Failure() { //nolint:errorlint // What wraps it is the caller's.
		return failure(nil, fnErr)
	}
	return fnErr
}

// within returns the call's repository as it is inside tx, where it neither retries, merges nor sweeps.
func (c *call) within(tx driver.Tx) *repository {
	e := *c.engine
	e.store, e.inTx, e.gate = tx, true, newGate()
	e.eventualReader, e.queues, e.lines = nil, queues{}, nil
	e.sweeps = newSweepSchedule(c.now())
	e.retry = c.backoff.Policy
	e.retry.MaxAttempts = 1
	return &repository{engine: &e, namespace: c.namespace}
}

// commitTx first writes a receipt: a tombstone under a fresh key, which exists if the transaction committed.
func (r *txRun) commitTx() (transient bool, err error) {
	key := driver.Key{Namespace: r.namespace, Partition: rand.Text(), Kind: driver.Receipt, ID: "commit"}
	receipt, sent := r.check(base{key: key}, r.now()), r.startStopwatch()
	_, err = attempt(r.call, WriteRequest, func(ctx context.Context) writeReply {
		return r.askWrite(ctx, r.backoff.Policy.AttemptTimeout, r.tx.Write, []driver.Swap{receipt})
	})
	if err != nil {
		return r.rollBack(true, err)
	}
	cause := r.sendCommit()
	if cause == nil {
		return false, nil
	}
	// What ended the transaction may be a first copy of this very request.
	if retry.ClassOf(cause) == retry.PerhapsApplied || errors.Is(cause, driver.ErrTxEnded) {
		committed, err := r.settleTx(receipt)
		switch {
		case err != nil:
			return false, unknown(err)
		case !committed && sent.elapsed() > settleWindow:
			return false, failure(ErrOutcomeUnknown, joinCauses(errTooLate, cause))
		}
		if r.countSettled(); committed {
			r.Failures++ // otherwise the pause before the replay counts it
			return false, nil
		}
	}
	return r.rollBack(true, cause)
}

func (r *txRun) sendCommit() error {
	_, err := attempt(r.call, CommitRequest, func(ctx context.Context) reply[struct{}] {
		return ask(ctx, r.engine, r.backoff.Policy.AttemptTimeout, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, r.tx.Commit(ctx)
		})
	})
	return err
}

// rollBack passes on a failure only if the caller's SQL cannot have committed anything.
func (r *txRun) rollBack(transient bool, cause error) (bool, error) {
	if !errors.Is(r.release(), driver.ErrTxEnded) && !errors.Is(r.tx.Failure(), driver.ErrTxEnded) {
		return transient, cause
	}
	why := withoutKind(cause)
	if !errors.Is(cause, driver.ErrTxEnded) {
		why = fmt.Errorf("%w; after that: %w", driver.ErrTxEnded, why)
	}
	if err := r.ctx.Err(); err != nil {
		why = joinContext(err, why)
	}
	return false, failure(ErrOutcomeUnknown, why)
}

// settleTx inserts a rival of the receipt. That waits for the transaction to
// end, and succeeds only if it was rolled back.
func (r *txRun) settleTx(receipt driver.Swap) (committed bool, err error) {
	_ = r.release() // settling needs a connection, and this one may be the pool's last
	rival := r.check(base{key: receipt.Row.Key}, r.now())
	r.unshared, r.settling = true, true
	defer func() { r.settling = false }()
	var rows []driver.Row
	err = r.persist(func() error {
		if _, err := r.sendWrite([]driver.Swap{rival}); err != nil {
			return err
		}
		var err error
		rows, err = attempt(r.call, ReadRequest, func(ctx context.Context) readReply {
			return r.routeRead(ctx, []driver.Key{rival.Row.Key}, readLatest)
		})
		if err == nil && !rows[0].Exists() {
			return errors.New("the receipt's key is still free")
		}
		return err
	})
	if err != nil || rows[0].Version != receipt.Row.Version {
		return false, err
	}
	rows[0].Key = receipt.Row.Key
	rows, err = r.readDurable(rows)
	return err == nil && rows[0].Version == receipt.Row.Version, notDurable(err)
}
