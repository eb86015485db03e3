package span

import (
	"cmp"
	"context"
	"slices"

	"github.com/versa-store/versa/driver"
)

// check is send for one partition of a commit that only checks, as a read-only transaction's
// does. That is a reader, so it looks through an intent, and neither waits for it nor aborts it.
func (s *Store) check(ctx context.Context, checks []driver.Swap) (*refusedWrite, error) {
	refused, err := s.send(ctx, checks)
	if refused == nil {
		return nil, err
	}
	keys, rows := keysOf(checks), refused.current
	if rows == nil {
		if rows, err = s.readRaw(ctx, s.Store.Read, keys); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(rows, func(r driver.Row) bool { return isIntent(&r) }) {
		started := s.startStopwatch()
		if rows, err = s.readLatest(ctx, keys); err == nil {
			err = s.seeThrough(ctx, s.readLatest, rows, started)
		}
		if err != nil || conditionsHold(checks, rows) {
			return nil, err
		}
	}
	return &refusedWrite{checks, rows}, nil
}

// readLatest reads rows that are never stale. Where reads may lag it sends a check that
// is bound to fail, since a store must show the row that caused a refusal, or a later one.
func (s *Store) readLatest(ctx context.Context, keys []driver.Key) (rows []driver.Row, _ error) {
	if !s.limits.ReadsMayLag {
		return s.readRaw(ctx, s.Store.Read, keys)
	}
	for i, key := range keys {
		refused, err := s.send(ctx, []driver.Swap{{Row: driver.Row{Key: key}, Expect: "no-such-version", Check: true}})
		if refused != nil && refused.current == nil {
			refused.current, err = s.readRaw(ctx, s.Store.Read, keys[i:i+1])
		}
		if err != nil || refused == nil {
			return nil, cmp.Or(err, errMiscounted)
		}
		rows = append(rows, refused.current[0])
	}
	return rows, nil
}

func keysOf(swaps []driver.Swap) []driver.Key {
	keys := make([]driver.Key, len(swaps))
	for i := range swaps {
		keys[i] = swaps[i].Row.Key
	}
	return keys
}
