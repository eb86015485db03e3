package request

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/retry"
)

// Scan returns the next rows of r, with retries, and leaves r as it was last sent.
//
// A step may fail because it is too much work. That cannot be told from the error:
// the timeout may be ours, the server's or a proxy's. Sending it again unchanged would
// fail too, and add to the work that the server may still be doing. So it is made lighter.
func (c *Call) Scan(r *driver.Range) (rows []driver.Row, next string, err error) {
	if c.scanLimit > 0 {
		// It rises by a quarter with each step, so that a brief outage does not slow a long scan.
		c.scanLimit = min(c.scanLimit+c.scanLimit/4+1, math.MaxInt32/2)
		r.Limit = min(r.Limit, c.scanLimit)
	}
	err = c.Retry(0, func() (err error) {
		rows, err = Do(c, Scan, c.backoff.Policy.AttemptTimeout, func(ctx context.Context) (rows []driver.Row, err error) {
			rows, next, err = c.client.config.Store.Scan(ctx, *r)
			return rows, err
		})
		// A server that names a time to wait, or is busy with a writer, finds no fault with the step.
		if err != nil && retry.After(err) == 0 && !retry.IsContended(err) {
			c.lighten(r)
		}
		return err
	})
	if errors.Is(err, driver.ErrBadToken) {
		err = errs.New(errs.ErrInvalid, driver.ErrBadToken)
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = c.accept(&rows[i], rows[i].Key)
	}
	if err != nil {
		return nil, "", err
	}
	c.Progressed()
	return rows, next, nil
}

// ErrEnough is how a visitor ends [Call.Pages] early. It is passed on, so that it also ends a series of scans.
var ErrEnough = errors.New("enough")

// UnlessEnough returns the result of scans, for which [ErrEnough] is no failure.
func UnlessEnough(err error) error {
	if errors.Is(err, ErrEnough) {
		return nil
	}
	return err
}

// Pages visits the rows of r that have a value, a step of the scan at a time. Each step starts its retries anew.
func (c *Call) Pages(r driver.Range, visit func([]driver.Row) error) error {
	for limit := r.Limit; ; r.Limit = limit {
		c.StartStep()
		rows, next, err := c.Scan(&r)
		if err == nil {
			err = visit(slices.DeleteFunc(rows, func(r driver.Row) bool { return r.Value == nil }))
		}
		if r.Token = next; err != nil || next == "" {
			return err
		}
	}
}

// lighten asks for a brief step with a quarter of the rows, and leaves the filters to the core. A metered
// store keeps them, since they save its charges and its tokens may depend on them.
func (c *Call) lighten(r *driver.Range) {
	r.Limit, r.Brief = max(1, r.Limit/4), true
	c.scanLimit = r.Limit
	if !c.client.config.Limits.Metered {
		r.Where, r.Phrase = nil, ""
	}
}
