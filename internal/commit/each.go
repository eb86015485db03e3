package commit

import (
	"errors"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/catalog"
	"github.com/versa-store/versa/internal/row"
)

// ApplyEach applies each mutation by itself, for tools that move many rows and
// then compare them. It settles nothing: one may be refused by an earlier attempt
// of its own, and after an error any may have applied. See [request.Call.WriteEach].
//
// A record that an index covers needs a commit of its own, so it is Busy, and is for [Writer.ApplyTogether].
func (w *Writer) ApplyEach(mutations []row.Mutation) (results []driver.Result, err error) {
	err = w.underLease(mutations, func(lease *catalog.Lease) (err error) {
		results, err = w.applyUncovered(lease, mutations)
		return err
	})
	return results, err
}

// ApplyTogether applies mutations as one commit, with their entries. Like [Writer.ApplyEach], it settles nothing.
func (w *Writer) ApplyTogether(mutations []row.Mutation) (applied bool, err error) {
	size := 0
	for i := range mutations {
		size += len(mutations[i].After.Value)
	}
	if err := w.Table.CheckSize(size); err != nil && len(mutations) > 1 {
		return false, err
	}
	w.unsettled = true
	if err = w.Apply(Plan{Mutations: mutations}); errors.Is(err, ErrLostRace) {
		return false, nil
	}
	return err == nil, err
}

// PutAll applies unconditional ops as one commit, or returns ErrLostRace at the first conflict. With
// expectNew it first tries without a read. wereNew reports that none of the keys had a row.
func (w *Writer) PutAll(ops []Op, expectNew bool) (wereNew bool, err error) {
	apply := func(rows []driver.Row) error {
		plan, err := w.planOps(ops, rows)
		if err != nil {
			return err
		}
		return w.Apply(plan)
	}
	if expectNew {
		if err := apply(nil); !errors.Is(err, ErrLostRace) {
			return true, err
		}
	}
	rows, _, err := w.read(keysOf(ops))
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(rows, func(r driver.Row) bool { return r.Exists() }), apply(rows)
}

func (w *Writer) applyUncovered(lease *catalog.Lease, mutations []row.Mutation) ([]driver.Result, error) {
	covered := func(s driver.Swap) bool {
		return lease.Kept.Indexes(s.Row.Key) || !w.Quiet && lease.Kept.Covers(s.Row.Key)
	}
	all, results := swapsOf(mutations), driver.Results(len(mutations), driver.Busy)
	swaps := slices.DeleteFunc(slices.Clone(all), covered)
	if len(swaps) == 0 {
		return results, nil
	}
	answers, err := w.Call.WriteEach(swaps)
	if err != nil {
		return nil, err
	}
	for i := range all {
		if !covered(all[i]) {
			results[i], answers = answers[0], answers[1:]
		}
	}
	if w.publish(swaps); w.Call.Enter() == nil {
		defer w.Call.Leave()
		w.Table.Sweeps.AfterWrite(w.Call, swaps)
	}
	return results, nil
}
