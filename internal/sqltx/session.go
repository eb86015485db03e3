package sqltx

import (
	"context"
	"io"
	"sync"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/retry"
)

// open gets a session as one attempt. release closes it, and may be called again.
func open[T io.Closer](call *request.Call, begin func(context.Context) (T, error)) (session T, release func() error, err error) {
	// The session outlives the attempt, whose context an interceptor may then end.
	ctx, cancel := context.WithCancel(call.Context())
	begun := false
	release = sync.OnceValue(func() error {
		defer cancel()
		if !begun {
			return nil
		}
		return session.Close()
	})
	session, err = request.DoUnlimited(call, request.Begin, func(attemptCtx context.Context) (T, error) {
		defer context.AfterFunc(attemptCtx, cancel)()
		session, err := begin(ctx)
		begun = err == nil
		return session, err
	})
	if err != nil {
		_ = release()
	}
	return session, release, err
}

// RunOnce gets a session as [Run] does, runs fn once, and closes the session. One that is a
// [driver.Tx] is first committed if fn returned nil. It has no marker, so a lost reply stays unknown.
func RunOnce[T io.Closer](r *Runner, begin func(context.Context) (T, error), fn func(session T) error) error {
	session, release, err := open(r.Call, begin)
	for err != nil {
		if err := r.Call.Pause(err, 0); err != nil {
			return err
		}
		session, release, err = open(r.Call, begin)
	}
	defer release() //nolint:errcheck // rollBack has looked at it.
	err = fn(session)
	if tx, ok := any(session).(driver.Tx); ok {
		t := &transaction{runner: r, tx: tx, release: release}
		if err = t.functionError(err); err == nil {
			err = t.commitUnmarked()
		}
		if err != nil {
			_, err = t.rollBack(false, err)
		}
	}
	if _ = release(); err == nil && r.Call.Enter() == nil {
		defer r.Call.Leave()
		r.Table.Sweeps.AfterWrite(r.Call, nil)
	}
	return err
}

func (t *transaction) commitUnmarked() error {
	if err := t.runner.Call.Enter(); err != nil {
		return err
	}
	defer t.runner.Call.Leave()
	switch err := t.sendCommit(); {
	case err == nil:
		return nil
	case retry.ClassOf(err) == retry.PerhapsApplied:
		return errs.New(errs.ErrOutcomeUnknown, err)
	default:
		return errs.New(nil, err)
	}
}
