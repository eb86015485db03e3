package versa

import (
	"context"
	"io"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// RunOnce is the mechanism beneath the SQL backends' WithConn, which is what users call.
//
// It gets a session from begin as [RunTx] does, runs fn once, and closes the
// session. One that is a [driver.Tx] is first committed, if fn returned nil.
// There is no receipt, so a lost reply to that is [ErrOutcomeUnknown].
func RunOnce[T io.Closer](ctx context.Context, r Repository, begin func(context.Context) (T, error), fn func(session T) error) error {
	return r.view().do(ctx, OpSQL, Key{}, func(c *call) error {
		session, release, err := beginSession(c, begin)
		for err != nil {
			if err := c.pause(err); err != nil {
				return err
			}
			session, release, err = beginSession(c, begin)
		}
		defer release() //nolint:errcheck // rollBack has looked at it.
		err = fn(session)
		if tx, ok := any(session).(driver.Tx); ok {
			err = (&txRun{call: c, tx: tx, release: release}).endWithoutReceipt(err)
		}
		if _ = release(); err == nil && c.gate.enter() {
			defer c.gate.leave()
			c.sweepIfDue(0)
		}
		return err
	})
}

// endWithoutReceipt commits, unless the function has failed.
func (r *txRun) endWithoutReceipt(fnErr error) error {
	err := functionError(r.tx, fnErr)
	if err == nil {
		err = r.commitWithoutReceipt()
	}
	if err != nil {
		_, err = r.rollBack(false, err)
	}
	return err
}

func (r *txRun) commitWithoutReceipt() error {
	if !r.gate.enter() {
		return failure(ErrClosed, nil)
	}
	defer r.gate.leave()
	err := r.sendCommit()
	if err == nil {
		return nil
	}
	if r.Failures++; retry.ClassOf(err) == retry.PerhapsApplied {
		return failure(ErrOutcomeUnknown, err)
	}
	return failure(nil, err)
}
