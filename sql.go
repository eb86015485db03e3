package versa

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/sqltx"
)

// RunTx is the mechanism beneath the SQL backends' InTx, which is what users call.
//
// It runs fn in a transaction from begin, with a Repository that works inside
// it, and commits. After a transient failure it runs fn again in a new
// transaction, as often as the retry policy allows. A commit marker written just
// before the commit settles a lost reply to it. Once fn has run SQL that may
// commit, it does not run again, and any failure is [ErrOutcomeUnknown].
//
// begin marks its errors as a [driver.Store] does. Its context lasts for the whole call.
func RunTx[T driver.Tx](ctx context.Context, r Repository, begin func(context.Context) (T, error), fn func(tx T, inside Repository) error) error {
	repo := r.view()
	return repo.doSQL(ctx, func(runner *sqltx.Runner) error {
		return sqltx.Run(runner, begin, func(tx T, client *request.Client, table *commit.Table) error {
			inside := *repo.engine
			inside.client, inside.table, inside.combiner = client, table, nil
			return fn(tx, &repository{engine: &inside, namespace: repo.namespace})
		})
	})
}

// RunOnce is the mechanism beneath the SQL backends' WithConn, which is what users call.
//
// It gets a session from begin as [RunTx] does, runs fn once, and closes the
// session. One that is a [driver.Tx] is first committed, if fn returned nil.
// There is no commit marker, so a lost reply to that is [ErrOutcomeUnknown].
func RunOnce[T io.Closer](ctx context.Context, r Repository, begin func(context.Context) (T, error), fn func(session T) error) error {
	return r.view().doSQL(ctx, func(runner *sqltx.Runner) error { return sqltx.RunOnce(runner, begin, fn) })
}

func (r *repository) doSQL(ctx context.Context, run func(*sqltx.Runner) error) error {
	return r.do(ctx, OpSQL, Key{}, func(c *request.Call) error {
		err := run(&sqltx.Runner{Client: r.client, Table: r.table, Call: c, Namespace: r.namespace, Wrap: r.spanning})
		ended, ok := errors.AsType[*sqltx.Ended](err)
		if !ok {
			return err
		}
		why := withoutKind(ended.Cause)
		if !errors.Is(ended.Cause, driver.ErrTxEnded) {
			why = fmt.Errorf("%w; after that: %w", driver.ErrTxEnded, why)
		}
		if err := c.Context().Err(); err != nil {
			why = errs.Join(err, why)
		}
		return errs.New(ErrOutcomeUnknown, why)
	})
}
