package versa

import (
	"context"
	"errors"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

type scanned struct {
	rows []driver.Row
	next string
}

// A scanner sends the steps of one scan, and asks less of the store after one fails.
//
// A step may fail because it is too much work. That cannot be told from the error:
// the timeout may be ours, the server's or a proxy's. Sending it again unchanged
// would fail too, and add to the work that the server may still be doing on the first.
type scanner struct {
	call    *call
	ceiling int // on a step's Limit; zero until a step fails
}

// scan sends a lone step.
func (c *call) scan(r driver.Range) (scanned, error) { return (&scanner{call: c}).step(&r) }

// step returns the next rows of r, and leaves r as it was last sent.
func (s *scanner) step(r *driver.Range) (page scanned, err error) {
	if s.ceiling > 0 {
		// It rises by a quarter with each step, so that a brief outage does not slow a long scan.
		s.ceiling = min(s.ceiling+s.ceiling/4+1, maxScanRows)
		r.Limit = min(r.Limit, s.ceiling)
	}
	err = s.call.persist(func() (err error) {
		// A server that names a time to wait, or is busy with a writer, finds no fault with the step.
		if page, err = s.send(*r); err != nil && retry.After(err) == 0 && !retry.IsContended(err) {
			s.lighten(r)
		}
		return err
	})
	if errors.Is(err, driver.ErrBadToken) {
		return page, failure(ErrInvalid, driver.ErrBadToken)
	}
	if err != nil {
		return page, err
	}
	s.call.progressed()
	return page, checkFormats(page.rows)
}

func (s *scanner) send(r driver.Range) (scanned, error) {
	c := s.call
	return attempt(c, ScanRequest, func(ctx context.Context) reply[scanned] {
		return ask(ctx, c.engine, c.backoff.Policy.AttemptTimeout, func(ctx context.Context) (scanned, error) {
			rows, next, err := c.store.Scan(ctx, r)
			return scanned{rows, next}, err
		})
	})
}

// lighten asks for a quarter of the rows, and leaves the filters to the core. A metered
// store keeps them, since they save its charges and its tokens may depend on them.
func (s *scanner) lighten(r *driver.Range) {
	r.Limit = max(1, r.Limit/4)
	s.ceiling = r.Limit
	if !s.call.limits.Metered {
		r.Where, r.Phrase = nil, ""
	}
}
