package versa

import (
	"cmp"
	"context"
	"iter"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/listing"
	"github.com/versa-store/versa/internal/request"
)

const (
	defaultPageSize  = 100
	iteratorPageSize = 1000
	maxPageSize      = 10_000
)

// All iterates over the records that q selects, a page at a time. An error is
// its last item. A record that stays unchanged meanwhile appears exactly once.
func All(ctx context.Context, r Repository, q Query, opts ...ReadOption) iter.Seq2[Record, error] {
	q.PageSize = cmp.Or(q.PageSize, iteratorPageSize)
	return func(yield func(Record, error) bool) {
		for q := q; ; {
			page, err := r.List(ctx, q, opts...)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, rec := range page.Records {
				if !yield(rec, nil) {
					return
				}
			}
			if q.Cursor = page.Next; q.Cursor == "" {
				return
			}
		}
	}
}

func (r *repository) List(ctx context.Context, q Query, opts ...ReadOption) (page Page, err error) {
	err = r.do(ctx, OpList, Key{Partition: q.Partition}, func(c *request.Call) error {
		if err := q.validate(); err != nil {
			return err
		}
		tests, err := compileFilters(q.Where)
		if err != nil {
			return err
		}
		page.Records, page.Next, err = listing.Page(c, &r.limits, listing.Query{
			Range: driver.Range{
				Namespace: r.namespace, Partition: q.Partition, AllPartitions: q.AllPartitions, From: q.From, To: q.To,
				Descending: q.Descending, LiveAt: driver.MicrosOf(r.table.Now()), Eventual: readMode(opts) == request.Eventual,
			},
			Prefix: q.Prefix, Tests: tests, PageSize: min(cmp.Or(q.PageSize, defaultPageSize), maxPageSize), Cursor: q.Cursor,
		}, recordOf)
		return err
	})
	return page, err
}
