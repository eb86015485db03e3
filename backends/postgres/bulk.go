package postgres

import (
	"slices"

	"github.com/versa-store/versa/driver"
)

// Most commits of a queue only insert rows under new keys, or only remove rows that their
// worker holds. They are hardly ever refused, and nor is a load's commit of many new records. So they
// go without commitSQL's look at each row, and fail with an error if a condition does not hold.
// Like a chain, they are then sent again as commitSQL.
const (
	manyInserts = 32

	insertAllSQL = "WITH " + inputSwaps + " " + insertInput + eachSwap

	removeAllSQL = "WITH input AS (SELECT " + inputKeys + `, unnest($5::text[]) AS expect),
		done AS (DELETE FROM {table} t USING input i, LATERAL (SELECT ctid FROM {table} WHERE ` + hasInputKey + ` OFFSET 0) found
			WHERE t.ctid = found.ctid AND t.version = i.expect RETURNING 1)
		SELECT 1 / (count(*) = cardinality($5::text[]))::int FROM done`
)

var removalTypes = append(slices.Clone(keyTypes), keyTypes[0])

// bulkSteps returns a step that counts a row or more if it applies the swaps, or nil if they fit neither statement.
func (t *table) bulkSteps(swaps []driver.Swap) []step {
	all := func(test func(*driver.Swap) bool) bool {
		return !slices.ContainsFunc(swaps, func(s driver.Swap) bool { return !test(&s) })
	}
	ofQueue := swaps[0].Row.Key.Kind == driver.Message && all(func(s *driver.Swap) bool { return s.Row.Key.Kind != driver.Record })
	switch {
	case (ofQueue || len(swaps) >= manyInserts) && all(func(s *driver.Swap) bool { return s.Plain() && s.Expect == "" }):
		return []step{{statement: t.sql.insertAll, args: swapArrays(swaps, keyOrder(swaps))}}
	case ofQueue && all(func(s *driver.Swap) bool { return s.Remove && !s.Unconditional }):
		return []step{{statement: t.sql.removeAll, args: arraysOf(swaps, keyOrder(swaps), removalTypes, func(a *args, s *driver.Swap) {
			a.key(&s.Row.Key)
			a.text(s.Expect)
		})}}
	}
	return nil
}
