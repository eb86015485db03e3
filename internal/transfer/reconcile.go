package transfer

import (
	"context"
	"iter"

	"github.com/versa-store/versa/driver"
)

// maxRounds is how often a row is tried that someone else keeps changing.
const maxRounds = 10

// A planner decides what to do about an item, given the table's row. It returns
// the swap to send and sets the fate that follows from it, or only sets the fate.
type planner func(it *item, have *driver.Row) (*driver.Swap, error)

// reconcile writes what plan asks for. The items' keys must be distinct. With
// blind set, it first supposes that the table has none of them.
//
// Every swap is conditional, so a resent one applies once at most. After a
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
		swaps, senders, err := planAll(pending, rows, plan)
		if err != nil {
			return err
		}
		if pending, err = t.send(ctx, swaps, senders); err != nil {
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
		return t.ReadDurableRows(ctx, keys)
	}
	rows := make([]driver.Row, len(items))
	for i := range rows {
		rows[i].Key = keys[i]
	}
	return rows, nil
}

func planAll(items []*item, rows []driver.Row, plan planner) (swaps []driver.Swap, senders []*item, err error) {
	for i, it := range items {
		attempted := it.fate
		swap, err := plan(it, &rows[i])
		switch {
		case err != nil:
			return nil, nil, err
		case swap != nil:
			swaps, senders = append(swaps, *swap), append(senders, it)
		case attempted != ignored && it.fate != reported:
			it.fate = attempted
		}
	}
	return swaps, senders, nil
}

// send returns the senders whose swaps were refused.
func (t table) send(ctx context.Context, swaps []driver.Swap, senders []*item) (refused []*item, err error) {
	for start, batch := range batches(swaps) {
		results, err := t.WriteRows(ctx, batch)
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

// batches yields runs of swaps that fit one request, and where each starts.
func batches(swaps []driver.Swap) iter.Seq2[int, []driver.Swap] {
	return func(yield func(int, []driver.Swap) bool) {
		for start, end := 0, 0; start < len(swaps); start = end {
			size := len(swaps[start].Row.Value)
			for end = start + 1; end < min(len(swaps), start+driver.MaxMergedSwaps); end++ {
				if size += len(swaps[end].Row.Value); size > driver.MaxMergedBytes {
					break
				}
			}
			if !yield(start, swaps[start:end]) {
				return
			}
		}
	}
}
