package versa

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A reply is a call's part of the answer to one request.
type reply[T any] struct {
	value  T
	err    error
	shared int     // how many calls the request carried
	cost   float64 // this call's share of the units charged
}

// ask sends one request to the store, within the time allowed for an attempt.
func ask[T any](ctx context.Context, e *engine, timeout time.Duration, request func(context.Context) (T, error)) reply[T] {
	if err := ctx.Err(); err != nil {
		return reply[T]{err: retry.Mark(err, retry.NotApplied)}
	}
	start := time.Now()
	ctx, release := e.deadlines.Limit(ctx, start, timeout)
	defer release()
	var meter *driver.Meter
	if e.limits.Metered {
		meter = new(driver.Meter)
		ctx = driver.WithMeter(ctx, meter)
	}
	e.counts.requests.Add(1)
	r := reply[T]{shared: 1}
	if r.value, r.err = request(ctx); r.err == nil {
		e.pace.Observe(time.Since(start))
	}
	if meter != nil {
		r.cost = meter.Total()
		e.counts.cost.Add(r.cost)
	}
	return r
}

// A consistency is how a read is made.
type consistency uint8

const (
	readLatest consistency = iota
	readEventual
	readDurable
)

func (e *engine) askRead(ctx context.Context, timeout time.Duration, keys []driver.Key, how consistency) reply[[]driver.Row] {
	return ask(ctx, e, timeout, func(ctx context.Context) (rows []driver.Row, err error) {
		switch how {
		case readEventual:
			rows, err = e.eventualReader.ReadEventual(ctx, keys)
		case readDurable:
			rows, err = e.durableRead(ctx, keys)
		default:
			rows, err = e.store.Read(ctx, keys)
		}
		if err == nil && len(rows) != len(keys) {
			err = retry.Mark(fmt.Errorf("the backend returned %d rows for %d keys", len(rows), len(keys)), retry.Permanent)
		}
		return rows, err
	})
}

type writeFunc func(context.Context, []driver.Swap) ([]driver.Result, error)

func (e *engine) askWrite(ctx context.Context, timeout time.Duration, write writeFunc, swaps []driver.Swap) reply[[]driver.Result] {
	return ask(ctx, e, timeout, func(ctx context.Context) ([]driver.Result, error) {
		results, err := write(ctx, swaps)
		if err == nil && (len(results) != len(swaps) || slices.Contains(results, driver.Result{})) {
			err = fmt.Errorf("the backend did not answer each of %d swaps", len(swaps))
		}
		return results, err
	})
}

// read returns the rows of distinct keys, in their order.
func (c *call) read(keys []driver.Key, eventual bool) ([]driver.Row, error) {
	if len(keys) > c.limits.ReadKeys {
		return c.readInParts(keys, eventual)
	}
	how := readLatest
	if c.durable {
		how = readDurable
	} else if eventual && c.eventualReader != nil {
		how = readEventual
	}
	var rows []driver.Row
	err := c.persist(func() (err error) {
		rows, err = attempt(c, ReadRequest, func(ctx context.Context) reply[[]driver.Row] {
			return c.routeRead(ctx, keys, how)
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range rows {
		rows[i].Key = keys[i]
	}
	return rows, checkFormats(rows)
}

func (c *call) readInParts(keys []driver.Key, eventual bool) ([]driver.Row, error) {
	rows := make([]driver.Row, 0, len(keys))
	for part := range slices.Chunk(keys, c.limits.ReadKeys) {
		more, err := c.read(part, eventual)
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
		c.progressed()
	}
	return rows, nil
}

// progressed gives a call of many requests its attempts anew, once one step is safely behind it.
func (c *call) progressed() { c.backoff.Reset() }

// sendWrite sends swaps once. Only a [delivery] knows whether to do so again.
func (c *call) sendWrite(swaps []driver.Swap) ([]driver.Result, error) {
	return attempt(c, WriteRequest, func(ctx context.Context) reply[[]driver.Result] {
		return c.routeWrite(ctx, swaps)
	})
}

func checkFormats(rows []driver.Row) error {
	for i := range rows {
		if format := rows[i].Format; format > driver.Format {
			return failure(nil, fmt.Errorf("a row is in format %d, and this release knows up to %d; upgrade Versa", format, driver.Format))
		}
	}
	return nil
}

func account[T any](c *call, r reply[T]) (T, error) {
	c.Cost += r.cost
	if r.err == nil {
		c.budget.Succeeded()
	}
	return r.value, r.err
}
