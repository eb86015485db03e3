package transfer

import (
	"context"
	"iter"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/row"
)

// maxRounds is how often a row is tried that someone else keeps changing.
const maxRounds = 10

// A planner decides what to do about an item, given the table's row. It returns
// the mutation to send and sets the fate that follows from it, or only sets the fate.
type planner func(it *item, have *driver.Row) (*row.Mutation, error)

// reconcile writes what plan asks for. The items' keys must be distinct. With
// blind set, it first supposes that the table has none of them.
//
// Every mutation is conditional, so a resent one applies once at most. After a
// refusal the row is read and planned for again; if it then needs no change, an
// attempt whose reply was lost has changed it.
func (t table) reconcile(ctx context.Context, items []item, blind bool, plan planner) error {
	pending := make([]*item, len(items))
	for i := range items {
		pending[i] = &items[i]
	}
	for round := 0; round < maxRounds && len(pending) > 0; round++ {
		rows, err := t.rowsOf(ctx, pending, blind && round == 0)
		if err != nil {
			return err
		}
		mutations, senders, err := planAll(pending, rows, plan)
		if err != nil {
			return err
		}
		if pending, err = t.send(ctx, mutations, senders); err != nil {
			return err
		}
	}
	for _, it := range pending {
		it.noted = false
		it.report("someone else keeps writing to it")
	}
	return nil
}

func (t table) rowsOf(ctx context.Context, items []*item, blind bool) ([]driver.Row, error) {
	keys := make([]driver.Key, len(items))
	for i, it := range items {
		keys[i] = it.want.Key
	}
	if !blind {
		return t.readRows(ctx, keys, true)
	}
	rows := make([]driver.Row, len(items))
	for i := range rows {
		rows[i].Key = keys[i]
	}
	return rows, nil
}

func planAll(items []*item, rows []driver.Row, plan planner) (mutations []row.Mutation, senders []*item, err error) {
	for i, it := range items {
		attempted := it.fate
		mutation, err := plan(it, &rows[i])
		switch {
		case err != nil:
			return nil, nil, err
		case mutation != nil:
			mutations, senders = append(mutations, *mutation), append(senders, it)
		case attempted != ignored && it.fate != reported:
			it.fate = attempted
		}
	}
	return mutations, senders, nil
}

// send returns the senders whose mutations were refused.
func (t table) send(ctx context.Context, mutations []row.Mutation, senders []*item) (refused []*item, err error) {
	for start, batch := range batches(mutations) {
		results, err := t.writeRows(ctx, batch)
		if err != nil {
			return nil, err
		}
		for i := range results {
			if results[i].Outcome != driver.Applied {
				refused = append(refused, senders[start+i])
			}
		}
	}
	return refused, nil
}

// batches yields runs of mutations that fit one request, and where each starts.
func batches(mutations []row.Mutation) iter.Seq2[int, []row.Mutation] {
	return func(yield func(int, []row.Mutation) bool) {
		for start, end := 0, 0; start < len(mutations); start = end {
			size := len(mutations[start].After.Value)
			for end = start + 1; end < min(len(mutations), start+driver.MaxMergedSwaps); end++ {
				if size += len(mutations[end].After.Value); size > driver.MaxMergedBytes {
					break
				}
			}
			if !yield(start, mutations[start:end]) {
				return
			}
		}
	}
}
