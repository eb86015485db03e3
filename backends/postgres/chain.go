package postgres

import (
	"context"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// A commit of one record and a few entries is sent as a chain: a small statement for each
// swap, all in one round trip. The server needs half the time that it takes to start commitSQL.
//
// The first link notes in a local setting whether its condition held, and the others do nothing
// if not. So the usual refusal, that of the record, raises no error. If a later condition fails,
// only an error can undo the links before it. The commit is then sent again as commitSQL,
// which finds the cause. An error would end a caller's transaction, so none is chained there.
const (
	maxLinks = 5

	noteFirst = " RETURNING 1) SELECT WHERE set_config('versa.applied', (SELECT count(*) FROM done)::text, true) = '1'"
	firstHeld = "current_setting('versa.applied') = '1'"

	firstInsertSQL = "WITH done AS (" + insertOneSQL + noteFirst
	firstUpdateSQL = "WITH done AS (" + updateOneSQL + noteFirst

	nextInsertSQL = insertInto + " SELECT " + rowParameters + " WHERE " + firstHeld
	nextUpsertSQL = nextInsertSQL + overwrite
	nextUpdateSQL = "WITH done AS (" + updateOneSQL + " AND " + firstHeld + " RETURNING 1) SELECT 1 / count(*) FROM done HAVING " + firstHeld
)

// fitsChain reports whether swaps are a plain write of one row, and a few swaps of entries.
func fitsChain(swaps []driver.Swap) bool {
	others := 0
	for i := range swaps {
		switch s := &swaps[i]; {
		case s.Check, s.Row.Key.Kind != driver.Entry && !s.Plain():
			return false
		case s.Row.Key.Kind != driver.Entry:
			others++
		}
	}
	return others == 1 && len(swaps) > 1 && len(swaps) <= maxLinks
}

// writeChain applies swaps that fit a chain. A new record's entries are hardly ever there already, so one INSERT is tried for those.
func (s *store) writeChain(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if slices.ContainsFunc(swaps, func(s driver.Swap) bool { return s.Expect != "" || s.Remove }) {
		return s.write(ctx, swaps, s.remove(s.chain(swaps), swaps))
	}
	var shortcut []step
	if s.takenInChain.Lately() {
		shortcut = s.chain(swaps)
	} else {
		shortcut = []step{{statement: s.sql.insertAll, args: swapArrays(swaps, chainOrder(swaps))}}
	}
	results, err := s.write(ctx, swaps, shortcut)
	if err == nil && results[0].Outcome == driver.Refused {
		s.takenInChain.Note()
	}
	return results, err
}

// chain returns a step for each swap. The first counts one row if they apply the swaps, and none if not.
func (t *table) chain(swaps []driver.Swap) []step {
	order := chainOrder(swaps)
	steps := make([]step, len(order), len(order)+1)
	for n, i := range order {
		s := &swaps[i]
		switch steps[n].args = swapArgs(s); {
		case n == 0 && s.Expect == "":
			steps[n].statement = t.sql.firstInsert
		case n == 0:
			steps[n].statement = t.sql.firstUpdate
		case s.Unconditional:
			steps[n].statement = t.sql.nextUpsert
		case s.Expect == "":
			steps[n].statement = t.sql.nextInsert
		default:
			steps[n].statement = t.sql.nextUpdate
		}
	}
	return steps
}

// chainOrder returns the order in which commitUpsertSQL locks rows, so that the two cannot deadlock.
func chainOrder(swaps []driver.Swap) []int {
	order := positions(len(swaps))
	slices.SortFunc(order, func(i, j int) int { return sqlpolicy.LockOrder(&swaps[i], &swaps[j]) })
	return order
}
