package listing

import (
	"fmt"
	"testing"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/filter"
)

// A careless scanner ignores every hint, and gives at most two rows a step. Its odd rows are tombstones.
type careless int

func (n careless) Scan(r *driver.Range) (rows []driver.Row, next string, err error) {
	for i := range int(n) {
		stored := driver.Row{Key: driver.Key{Partition: "p", ID: fmt.Sprintf("%02d", i)}}
		if i%2 == 0 {
			stored.Value = fmt.Appendf(nil, `{"n":%d}`, i)
		}
		if len(rows) == min(2, r.Limit) {
			return rows, rows[len(rows)-1].Key.ID, nil
		}
		if r.Holds(stored.Key) && stored.Key.ID > r.Token {
			rows = append(rows, stored)
		}
	}
	return rows, "", nil
}

func TestPagesAreFullWhateverTheStoreReturns(t *testing.T) {
	test, err := filter.Compile("n", ">", 3)
	if err != nil {
		t.Fatal(err)
	}
	for _, within := range []driver.Range{{Partition: "p"}, {AllPartitions: true}} {
		q := Query{Range: within, Tests: []filter.Test{test}, PageSize: 3}
		var pages [][]string
		for more := true; more; more = q.Cursor != "" {
			var ids []string
			if ids, q.Cursor, err = Page(careless(18), new(driver.Limits), q, func(r *driver.Row) string { return r.Key.ID }); err != nil {
				t.Fatal(err)
			}
			pages = append(pages, ids)
		}
		if got, want := fmt.Sprint(pages), "[[04 06 08] [10 12 14] [16]]"; got != want {
			t.Errorf("%+v: got %s, want %s", within, got, want)
		}
	}
}
