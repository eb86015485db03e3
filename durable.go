package versa

import (
	"context"
	"errors"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A write that the server acknowledges is on its synchronous standby, with all
// that came before it. One that succeeds without an acknowledgement of its own
// rests on rows that it has read: its id in a trail, its receipt, or a record that
// needs no change. If those are provisional, it reads them again, durably.

var errProvisional = errors.New("the server has the write, but its synchronous standby may not")

// provisional reports whether a failover could take back any of rows. Inside a
// transaction none counts, since the commit waits for the standby.
func (e *engine) provisional(rows ...driver.Row) bool {
	return !e.inTx && slices.ContainsFunc(rows, func(row driver.Row) bool { return row.Provisional })
}

// readDurable returns rows, read again durably if they are provisional. From
// then on all of the call's reads are durable, so that it needs no second one.
func (c *call) readDurable(rows []driver.Row) ([]driver.Row, error) {
	if !c.provisional(rows...) {
		return rows, nil
	}
	keys := make([]driver.Key, len(rows))
	for i := range rows {
		keys[i] = rows[i].Key
	}
	c.durable = true
	return c.read(keys, false)
}

// requireDurable returns nil once rows would survive a failover, or a lostRace if they have changed.
func (c *call) requireDurable(rows ...driver.Row) error {
	if !c.provisional(rows...) {
		return nil
	}
	durable, err := c.readDurable(rows)
	if err == nil && !slices.EqualFunc(rows, durable, func(a, b driver.Row) bool { return a.Version == b.Version }) {
		return new(lostRace)
	}
	return err
}

// requireDurableReceipt is [call.requireDurable] for a repeat, whose first call may or may not last.
func (c *call) requireDurableReceipt() error {
	return notDurable(c.requireDurable(c.receipt.row))
}

// notDurable says why the failure of a durable read leaves a write's outcome unknown.
func notDurable(err error) error {
	if e, ok := undescribed(err); ok && e.Err != nil {
		return failure(ErrOutcomeUnknown, joinCauses(errProvisional, e.Err))
	}
	return err
}

// durableRead goes past a user's wrapper that does not pass on [driver.DurableReader].
func (e *engine) durableRead(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	for _, store := range [...]driver.Store{e.store, e.backend} {
		if reader, ok := store.(driver.DurableReader); ok {
			return reader.ReadDurable(ctx, keys)
		}
	}
	return nil, retry.Mark(errors.New("the backend returned a provisional row, but is no driver.DurableReader"), retry.Permanent)
}
