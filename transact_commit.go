package versa

import (
	"errors"
	"slices"

	"github.com/versa-store/versa/driver"
)

// round runs fn once and commits what it wrote.
func (tx *Tx) round(fn func(*Tx) error) error {
	c := tx.call
	if repeated, err := c.readReceipt(); err != nil {
		return err
	} else if repeated {
		if err := c.requireDurableReceipt(); err != nil {
			return err
		}
		return tx.checkRepeat(fn)
	}
	err := tx.run(fn)
	if errors.Is(err, ErrUnavailable) || errors.Is(err, ErrClosed) {
		return err
	}
	if err == nil {
		err = tx.checkSize()
	}
	if err == nil && (c.receipt != nil || slices.ContainsFunc(tx.order, (*txEntry).written)) {
		return tx.commit()
	}
	if staleErr := tx.confirmReads(err); staleErr != nil {
		return staleErr
	}
	if err != nil {
		return c.unlessRepeated(err)
	}
	return nil
}

// run runs fn, and ends the use of tx.
func (tx *Tx) run(fn func(*Tx) error) error {
	err := fn(tx)
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if err == nil {
		err = tx.broken
	}
	tx.broken = errTxOver
	return err
}

func (tx *Tx) checkSize() error {
	size := 0
	for _, e := range tx.order {
		size += len(e.doc.text)
	}
	return tx.call.checkCommitSize(size)
}

// confirmReads returns a lostRace if a record that the function saw has changed.
// Versions never come back, so if none has, they all held at one moment.
func (tx *Tx) confirmReads(fnErr error) error {
	seen := slices.DeleteFunc(slices.Clone(tx.order), func(e *txEntry) bool { return !e.seen })
	if len(seen) == 0 {
		return nil
	}
	if tx.call.doubts(fnErr) {
		return tx.confirmWithPrimary(seen)
	}
	if fnErr == nil && slices.ContainsFunc(seen, func(e *txEntry) bool { return tx.call.provisional(*e.row) }) {
		tx.call.durable = true
	}
	rows, err := tx.call.read(tx.keysOf(seen), false)
	if err != nil {
		return err
	}
	for i, e := range seen {
		if rows[i].Version != e.row.Version {
			tx.call.countConflict()
			return new(lostRace)
		}
	}
	return nil
}

func (tx *Tx) confirmWithPrimary(seen []*txEntry) error {
	checks := make([]driver.Swap, len(seen))
	for i, e := range seen {
		b, err := baseOf(e.row)
		if err != nil {
			return err
		}
		checks[i] = tx.call.check(b, tx.call.now())
	}
	return tx.call.confirm(checks)
}

func (tx *Tx) commit() error {
	c := tx.call
	if err := tx.load(tx.order); err != nil {
		return err
	}
	now, swaps := c.now(), make([]driver.Swap, len(tx.order))
	for i, e := range tx.order {
		b, err := baseOf(e.row)
		if err != nil {
			return err
		}
		if e.written() {
			swaps[i] = c.swap(b, e.doc, e.expires, now)
		} else {
			swaps[i] = c.check(b, now)
		}
	}
	var body receiptBody
	if c.receipt != nil {
		body.script, body.now = scriptOf(tx.order), tx.now
	}
	err := c.write(swaps, body)
	if isLostRace(err) {
		c.countConflict()
	}
	return err
}
