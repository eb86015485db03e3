package transfer

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
)

const (
	receiptAllowance = 4 << 10 // how much larger than a value a receipt may be
	loneWrites       = 8       // how many writes that cannot share a request are in flight at once
)

// read returns the rows that t has in the places of others, which may be from the other table
// of its pair. A writer needs them durable, since it may leave a row as it is.
func (t table) read(ctx context.Context, others []driver.Row, durable bool) (rows []driver.Row, err error) {
	keys := make([]driver.Key, len(others))
	for i := range others {
		keys[i] = t.place(others[i].Key)
	}
	err = t.Do(ctx, "read rows", func(c *request.Call) error {
		if durable {
			rows, err = c.ReadFinal(keys)
		} else {
			rows, err = c.Read(keys, 0)
		}
		return err
	})
	return rows, err
}

func (t table) scanStep(ctx context.Context, within driver.Range) (rows []driver.Row, next string, err error) {
	err = t.Do(ctx, "scan rows", func(c *request.Call) error {
		rows, next, err = c.Scan(&within)
		return err
	})
	return rows, next, err
}

func (t table) writer(c *request.Call) *commit.Writer {
	return &commit.Writer{Table: t.Table(), Call: c, Quiet: t.quiet}
}

// A result is what became of a mutation.
type result struct {
	applied bool
	unfit   error // why the table's indexes refuse it, if they do
}

// A writeFunc sends mutations, and returns a result for each.
type writeFunc func(context.Context, []row.Mutation) ([]result, error)

// writeEach applies each of any number of mutations by itself. It sends them in batches, and then those that were Busy one by one.
func (t table) writeEach(ctx context.Context, mutations []row.Mutation) ([]result, error) {
	var answers []driver.Result
	for rest := mutations; len(rest) > 0; rest = mutations[len(answers):] {
		batch, err := t.writeBatch(ctx, rest[:batchLen(rest)])
		if err != nil {
			return nil, err
		}
		answers = append(answers, batch...)
	}
	results := make([]result, len(mutations))
	alone, ctx := errgroup.WithContext(ctx)
	alone.SetLimit(loneWrites)
	for i, answer := range answers {
		if results[i].applied = answer.Outcome == driver.Applied; answer.Outcome == driver.Busy {
			alone.Go(func() (err error) {
				results[i], err = t.commit(ctx, mutations[i:i+1])
				return err
			})
		}
	}
	return results, alone.Wait()
}

func (t table) writeBatch(ctx context.Context, mutations []row.Mutation) (answers []driver.Result, err error) {
	if len(mutations) == 1 {
		return driver.Results(1, driver.Busy), nil
	}
	err = t.Do(ctx, "write rows", func(c *request.Call) error {
		answers, err = t.writer(c).ApplyEach(mutations)
		return err
	})
	return answers, err
}

// writeTogether applies all of the mutations or none.
func (t table) writeTogether(ctx context.Context, mutations []row.Mutation) ([]result, error) {
	if len(mutations) == 0 {
		return nil, nil
	}
	r, err := t.commit(ctx, mutations)
	return slices.Repeat([]result{r}, len(mutations)), err
}

func (t table) commit(ctx context.Context, mutations []row.Mutation) (r result, err error) {
	err = t.Do(ctx, "write rows", func(c *request.Call) error {
		if r.applied, err = t.writer(c).ApplyTogether(mutations); errs.Unindexable(err) {
			r.unfit, err = err, nil
		}
		return err
	})
	return r, err
}

// batchLen returns how many of the first mutations fit one request, which is at least one.
func batchLen(mutations []row.Mutation) int {
	size := 0
	for i := range mutations {
		if size += len(mutations[i].After.Value); i == driver.MaxMergedSwaps || (i > 0 && size > driver.MaxMergedBytes) {
			return i
		}
	}
	return len(mutations)
}

// transplant returns the mutation that puts want, which is admitted or has no value, in place of have.
func (t table) transplant(have, want *driver.Row) (*row.Mutation, error) {
	mutation, err := t.Table().Rows.Transplant(have, want, t.Table().Now())
	if err != nil {
		return nil, &versa.Error{Op: "write rows", Key: versa.Key{Partition: have.Key.Partition, ID: have.Key.ID}, Index: -1, Err: err}
	}
	return &mutation, nil
}

// admit returns why a live row from elsewhere breaks a rule or a limit, if it
// does. It sets Irregular, and an expiry that only the version gives.
func (t table) admit(r *driver.Row) error {
	var namespaceErr error
	if r.Key.Namespace != "" {
		namespaceErr = row.ValidateNamespace(r.Key.Namespace)
	}
	return errs.CauseOf(cmp.Or(namespaceErr, row.ValidateKey(r.Key), admitValue(r, t.Table().MaxValueBytes), admitVersion(r)))
}

func admitValue(r *driver.Row, limit int) error {
	if r.Key.Kind == driver.Receipt {
		limit += receiptAllowance
	}
	if len(r.Value) > limit {
		return errs.TooLargef("the value has %d bytes, and the limit is %d; max_value_bytes in the URL raises it where the backend holds more", len(r.Value), limit)
	}
	if r.Key.Kind == driver.Receipt {
		r.Irregular = true
		return commit.ValidateReceipt(r.Value, limit)
	}
	value, err := row.ParseValue(r.Value, limit)
	r.Irregular = value.Irregular
	return err
}

func admitVersion(r *driver.Row) error {
	if r.Version == "" {
		return nil
	}
	expiresAt, err := row.ExpiryOf(r.Version)
	if err == nil && r.ExpiresAt != 0 && r.ExpiresAt != expiresAt {
		return errs.Invalidf("the expiry is not the one that the version was written with; leave out the version to change it")
	}
	r.ExpiresAt = expiresAt
	return err
}
