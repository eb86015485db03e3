package sweep

import (
	"context"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/span"
)

// stepRows is small enough that one step can finish all that it finds within an attempt's time.
const stepRows = 200

// Commits scans the whole table for what commits across partitions have left behind, and returns
// how many rows that is. With finish set it also finishes them. It does nothing if store is nil.
func Commits(c *request.Call, store *span.Store, finish bool) (found int, _ error) {
	if store == nil {
		return 0, nil
	}
	for _, kind := range []driver.Kind{driver.Record, driver.Receipt, driver.Decision} {
		r := driver.Range{AllNamespaces: true, AllPartitions: true, Kind: kind, Limit: stepRows}
		for more := true; more; more = r.Token != "" {
			err := c.Retry(0, func() error {
				_, err := request.Do(c, request.Sweep, c.Policy().AttemptTimeout, func(ctx context.Context) (struct{}, error) {
					n, next, err := store.Leftovers(ctx, r, finish)
					if err == nil {
						found, r.Token = found+n, next
					}
					return struct{}{}, err
				})
				return err
			})
			if err != nil {
				return found, err
			}
			c.Progressed()
		}
	}
	return found, nil
}
