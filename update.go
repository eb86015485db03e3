package versa

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/versa-store/versa/driver"
)

func (r *repository) Put(ctx context.Context, key Key, value []byte, opts ...WriteOption) (Version, error) {
	rec, err := r.mutate(ctx, OpPut, key, opts, func(c *call, ch *change) (err error) {
		ch.fixed.doc, err = parseDocument(value, c.maxValueBytes)
		ch.expiry = ch.expiry.or(expiry{given: true})
		return err
	})
	return rec.Version, err
}

func (r *repository) DeleteAny(ctx context.Context, key Key, opts ...WriteOption) error {
	_, err := r.mutate(ctx, OpDeleteAny, key, opts, func(*call, *change) error { return nil })
	return err
}

func (r *repository) Update(ctx context.Context, key Key, fn func(Record) ([]byte, error), opts ...WriteOption) (Record, error) {
	return r.mutate(ctx, OpUpdate, key, opts, func(_ *call, ch *change) error {
		if ch.fn = fn; fn == nil {
			return invalidf("the function is nil")
		}
		return nil
	})
}

// A change is what Update, Put or DeleteAny does to whatever record it finds.
type change struct {
	fn     func(Record) ([]byte, error)
	fixed  decision // if there is no fn
	expiry expiry
}

// A decision is what a change made of one record.
type decision struct {
	doc  document // without text, a delete
	skip bool
	err  error
}

// decide shares no buffer with the function, which may change or reuse its own.
func (ch *change) decide(current Record, maxValueBytes int) (d decision) {
	if ch.fn == nil {
		return ch.fixed
	}
	current.Value = bytes.Clone(current.Value)
	switch value, err := ch.fn(current); {
	case errors.Is(err, SkipWrite):
		d.skip = true
	case errors.Is(err, DeleteRecord):
	case err != nil:
		d.err = err
	case value == nil:
		d.err = invalidf("the function returned neither a value nor an error; return SkipWrite or DeleteRecord if that is meant")
	default:
		d.doc, d.err = parseDocument(value, maxValueBytes)
		d.doc.text = bytes.Clone(d.doc.text)
	}
	return d
}

// mustWrite reports whether carrying out d may change the record.
func (e *engine) mustWrite(d decision, current Record) bool {
	return d.err == nil && !d.skip && (d.doc.text != nil || current.Value != nil || e.limits.ReadsMayLag)
}

// doubts reports whether a function's error is a conflict that may be due only to a stale read.
func (e *engine) doubts(err error) bool {
	return e.limits.ReadsMayLag && errors.Is(err, ErrConflict)
}

// swapForChange returns the swap that carries out a decision about current.
func (e *engine) swapForChange(b base, ch *change, d decision, current Record) driver.Swap {
	now := e.now()
	if d.doc.text == nil {
		return e.swap(b, d.doc, 0, now)
	}
	return e.swap(b, d.doc, ch.expiry.deadline(now, driver.MicrosOf(current.ExpiresAt)), now)
}

// mutate makes the call whose change setUp completes.
func (r *repository) mutate(ctx context.Context, op Operation, key Key, opts []WriteOption, setUp func(*call, *change) error) (rec Record, err error) {
	err = r.do(ctx, op, key, func(c *call) error {
		options := gatherWriteOptions(opts)
		ch := &change{expiry: options.expiry}
		if err := key.validate(); err != nil {
			return err
		}
		if err := setUp(c, ch); err != nil {
			return err
		}
		if options.err != nil {
			return options.err
		}
		c.expectReceipt(options.idempotencyKey, []Op{{kind: op, key: key}})
		c.combinable = c.lines != nil && !c.unshared && c.receipt == nil
		return c.contend(func(before *lostRace) (err error) {
			if c.combinable {
				rec, err = c.changeInLine(before, ch, false)
			} else {
				rec, err = c.changeAlone(before, ch)
			}
			return err
		})
	})
	return rec, err
}

// changeAlone plays one round of a change.
func (c *call) changeAlone(before *lostRace, ch *change) (Record, error) {
	keys := []driver.Key{c.storedKey(c.Key)}
	var confirmation []driver.Swap
	result, err := c.round(before, keys, false, func(rows []driver.Row, now time.Time) ([]driver.Swap, outcome, error) {
		b, err := baseOf(&rows[0])
		if err != nil {
			return nil, outcome{}, err
		}
		current := recordOf(&rows[0], now)
		d := ch.decide(current, c.maxValueBytes)
		if c.doubts(d.err) && (before == nil || before.refusedBy == nil) {
			confirmation = []driver.Swap{c.check(b, now)}
		}
		if c.mustWrite(d, current) {
			swap := c.swapForChange(b, ch, d, current)
			return []driver.Swap{swap}, outcome{Record: writtenRecord(&swap.Row)}, nil
		}
		if c.receipt != nil {
			return []driver.Swap{c.check(b, now)}, outcome{Record: current}, d.err
		}
		return nil, outcome{Record: current}, d.err
	})
	if confirmation != nil && errors.Is(err, ErrConflict) {
		return Record{}, cmp.Or(c.confirm(confirmation), err)
	}
	if err == nil {
		result.Record.Key = c.Key
	}
	return result.Record, err
}

// confirm has the primary check the rows that a round read, and leaves no receipt.
func (c *call) confirm(check []driver.Swap) error {
	refusedBy, err := c.deliver(check)
	if refusedBy == nil {
		return err
	}
	if c.receipt != nil {
		refusedBy = append(refusedBy, c.receipt.row)
	}
	return &lostRace{refusedBy}
}
