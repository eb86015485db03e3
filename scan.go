package versa

import (
	"context"
	"errors"

	"github.com/versa-store/versa/driver"
)

type scanned struct {
	rows []driver.Row
	next string
}

func (c *call) scan(r driver.Range) (page scanned, err error) {
	err = c.persist(func() (err error) {
		page, err = attempt(c, ScanRequest, func(ctx context.Context) reply[scanned] {
			return ask(ctx, c.engine, c.backoff.Policy.AttemptTimeout, func(ctx context.Context) (scanned, error) {
				rows, next, err := c.store.Scan(ctx, r)
				return scanned{rows, next}, err
			})
		})
		return err
	})
	if errors.Is(err, driver.ErrBadToken) {
		return page, failure(ErrInvalid, driver.ErrBadToken)
	}
	if err != nil {
		return page, err
	}
	c.progressed()
	return page, checkFormats(page.rows)
}
