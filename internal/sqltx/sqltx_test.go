package sqltx_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/coretest"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/sqltx"
	"github.com/versa-store/versa/retry"
)

// An ending is how a transaction's COMMIT goes.
type ending struct {
	applies bool
	err     error
}

// A tx holds its writes back until it commits.
type tx struct {
	driver.Store
	ending  ending
	closing error
	pending [][]driver.Swap
}

func (t *tx) Write(_ context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	t.pending = append(t.pending, slices.Clone(swaps))
	return driver.Results(len(swaps), driver.Applied), nil
}

func (t *tx) Commit(ctx context.Context) error {
	for i := 0; t.ending.applies && i < len(t.pending); i++ {
		if _, err := t.Store.Write(ctx, t.pending[i]); err != nil {
			return err
		}
	}
	return t.ending.err
}

func (t *tx) Failure() error { return nil }
func (t *tx) Close() error   { return t.closing }

func TestAFunctionRunsAgainOnlyIfItsTransactionCanNeverCommit(t *testing.T) {
	lost, deadlock := errors.New("lost"), retry.Mark(errors.New("deadlock"), retry.NotApplied)
	for name, c := range map[string]struct {
		first   ending
		closing error
		runs    int
		value   string
	}{
		"no fault":                        {ending{true, nil}, nil, 1, "1"},
		"a lost reply":                    {ending{true, lost}, nil, 1, "1"},
		"a lost request":                  {ending{false, lost}, nil, 2, "1"},
		"a deadlock":                      {ending{false, deadlock}, nil, 2, "1"},
		"a deadlock after SQL may commit": {ending{false, deadlock}, driver.ErrTxEnded, 1, ""},
	} {
		core, runs, next := coretest.New(), 0, c.first
		begin := func(context.Context) (*tx, error) {
			defer func() { next = ending{applies: true} }()
			return &tx{Store: core.Store, ending: next, closing: c.closing}, nil
		}
		runner := &sqltx.Runner{Client: core.Client, Table: core.Table, Call: core.Call(t.Context()), Wrap: func(tx driver.Store) driver.Store { return tx }}
		err := sqltx.Run(runner, begin, func(_ *tx, client *request.Client, table *commit.Table) error {
			runs++
			_, err := (&coretest.Core{Client: client, Table: table}).Writer(t.Context(), "").Update(coretest.Append("a", '1'))
			return err
		})
		_, ended := errors.AsType[*sqltx.Ended](err)
		if ended != (c.closing != nil) || ended != (err != nil) || runs != c.runs || core.Value("a") != c.value {
			t.Errorf("%s: got %v and the value %q after %d runs", name, err, core.Value("a"), runs)
		}
	}
}
