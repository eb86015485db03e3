package request

import (
	"context"
	"fmt"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/batch"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/row"
)

// Read returns the rows of any number of distinct keys, in their order. No store is asked for none.
func (c *Call) Read(keys []driver.Key, mode Mode) ([]driver.Row, error) {
	most := c.client.config.Limits.ReadKeys
	if len(keys) > 0 && len(keys) <= most {
		return c.readPart(keys, mode)
	}
	rows := make([]driver.Row, 0, len(keys))
	for part := range slices.Chunk(keys, most) {
		more, err := c.readPart(part, mode)
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
		c.Progressed()
	}
	return rows, nil
}

// ReadFinal is [Call.Read] for rows that no failover can take back. It waits for the standby only if it must.
func (c *Call) ReadFinal(keys []driver.Key) ([]driver.Row, error) {
	rows, err := c.Read(keys, 0)
	if row.AnyProvisional(rows) {
		return c.Read(keys, Durable)
	}
	return rows, err
}

func (c *Call) readPart(keys []driver.Key, mode Mode) (rows []driver.Row, err error) {
	err = c.Retry(mode, func() (err error) {
		rows, err = attempt(c, Read, mode, func(ctx context.Context) batch.ReadReply {
			switch client := c.client; {
			case client.reads == nil || c.alone || mode&(Alone|Durable) != 0:
				return client.read(ctx, c.backoff.Policy.AttemptTimeout, keys, mode)
			case mode&Eventual != 0:
				return client.eventualReads.Read(ctx, keys)
			case c.admitted > 0:
				return client.largeReads.Read(ctx, keys)
			default:
				return client.reads.Read(ctx, keys)
			}
		})
		return err
	})
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i].Provisional = rows[i].Provisional && mode&Durable == 0
		err = c.accept(&rows[i], keys[i])
	}
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// accept checks and completes a row that the store has returned.
func (c *Call) accept(r *driver.Row, key driver.Key) error {
	if r.Format > driver.Format {
		return errs.New(nil, fmt.Errorf("a row is in format %d, and this release knows up to %d; upgrade Versa", r.Format, driver.Format))
	}
	if r.Owner != nil && r.Owner.Format > driver.Format {
		r.Owner = nil // reading it will say why
	}
	r.Key = key
	r.Provisional = r.Provisional && !c.client.inTx // a transaction's commit waits for the standby
	return nil
}

// Write sends swaps once, to be applied all or none. If they are refused, it returns
// the rows of their keys where the store gave all of those. Its error is the store's own.
func (c *Call) Write(swaps []driver.Swap, mode Mode) (applied bool, current []driver.Row, err error) {
	results, err := attempt(c, Write, mode, func(ctx context.Context) batch.WriteReply {
		if c.client.writes == nil || c.alone || mode&Alone != 0 {
			return c.client.write(ctx, c.backoff.Policy.AttemptTimeout, c.client.config.Store.Write, swaps)
		}
		reply, leftBatch := c.client.writes.Write(ctx, swaps)
		c.alone = leftBatch && reply.Err != nil // if its row is locked, it would hold up another batch
		return reply
	})
	if err != nil || results[0].Outcome == driver.Applied {
		return err == nil, nil, err
	}
	current = make([]driver.Row, len(results))
	for i, result := range results {
		if result.Current == nil {
			return false, nil, nil
		}
		if current[i] = *result.Current; c.accept(&current[i], swaps[i].Row.Key) != nil {
			return false, nil, nil // the caller's own read will report it
		}
	}
	return false, current, nil
}

// WriteEach applies each swap by itself, in one request if the store can, and otherwise
// answers Busy. It retries, so a swap may be refused by an earlier attempt of its own.
func (c *Call) WriteEach(swaps []driver.Swap) (results []driver.Result, err error) {
	method := writeMethod(c.client.config.Store.Write)
	if merger, ok := c.client.config.Store.(driver.Merger); ok && len(swaps) > 1 {
		method = merger.WriteEach
	} else if len(swaps) > 1 {
		return driver.Results(len(swaps), driver.Busy), nil
	}
	err = c.Retry(0, func() (err error) {
		results, err = attempt(c, Write, 0, func(ctx context.Context) batch.WriteReply {
			return c.client.write(ctx, c.backoff.Policy.AttemptTimeout, method, swaps)
		})
		return err
	})
	return results, err
}
