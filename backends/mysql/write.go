package mysql

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
)

const (
	waitForLocks = " FOR UPDATE"
	skipLocked   = " FOR UPDATE SKIP LOCKED"
)

func isRefusal(err error) bool { return errors.Is(err, sqlstore.ErrRefused) || is(err, codeDuplicate) }

// isContention reports a write that had no effect because of another transaction.
func isContention(err error) bool {
	return errors.Is(err, errRowChanged) || is(err, codeLockWait, codeDeadlock)
}

// outcome turns the error of all-or-nothing work on n swaps into their results.
func outcome(n int, err error) ([]driver.Result, error) {
	if isRefusal(err) {
		err = sqlstore.ErrRefused
	}
	return sqlstore.Outcome(n, err)
}

func (s *store) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if rows := compactRows(swaps); rows != nil {
		err := s.autocommit(ctx, func(ctx context.Context, q sqlstore.Querier) error { return s.writeCompact(ctx, q, swaps, rows) })
		if !errors.Is(err, errCompactFailed) {
			return outcome(len(swaps), err)
		}
	}
	if fitsOneStatement(swaps) {
		return outcome(len(swaps), s.autocommit(ctx, func(ctx context.Context, q sqlstore.Querier) error {
			return s.writeInOne(ctx, q, swaps)
		}))
	}
	return outcome(len(swaps), s.use(ctx, func(ctx context.Context, conn *connection) error {
		if c := changesOf(swaps); conn.multiStatements && (c.updates != nil || c.removed.keys != nil) && c.checks.keys == nil {
			return s.commitUnread(ctx, conn, c)
		}
		return s.commitAll(ctx, conn, swaps, waitForLocks)
	}))
}

// commitUnread sends a whole transaction as one request.
func (s *store) commitUnread(ctx context.Context, conn *connection, c *changes) error {
	err := transact(ctx, conn, false, func(tx *pipeline) error { return c.writeUnread(ctx, tx, s.table) })
	if errors.Is(err, errRowChanged) {
		return sqlstore.ErrRefused
	}
	return err
}

// WriteGroup reports a locked row as a refusal. It need not tell the two apart, since
// after either the core sends each commit of the batch by itself.
func (s *store) WriteGroup(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	err := s.use(ctx, func(ctx context.Context, conn *connection) error {
		if conn.own() && allInserts(swaps) {
			return s.writeInOne(ctx, conn, swaps)
		}
		return s.commitAll(ctx, conn, swaps, skipLocked)
	})
	if isContention(err) {
		return driver.Results(len(swaps), driver.Busy), nil
	}
	return outcome(len(swaps), err)
}

func fitsOneStatement(swaps []driver.Swap) bool {
	return (len(swaps) == 1 && swaps[0].Plain()) || allInserts(swaps)
}

// allInserts reports whether each swap stores a row and expects none, or is unconditional.
func allInserts(swaps []driver.Swap) bool {
	return !slices.ContainsFunc(swaps, func(s driver.Swap) bool { return s.Expect != "" || s.Remove })
}

// writeInOne applies swaps that fit one statement.
func (s *store) writeInOne(ctx context.Context, q sqlstore.Querier, swaps []driver.Swap) error {
	if len(swaps) == 1 && swaps[0].Plain() {
		return s.table.Swap(ctx, q, &swaps[0])
	}
	c, suffix := changesOf(swaps), ""
	if c.upserts != nil {
		keys := make([]driver.Key, len(c.upserts))
		for i, row := range c.upserts {
			keys[i] = row.Key
		}
		suffix = overwriteIf(newKeySet(keys).predicate()) + overwriteTrail
	}
	err := sqlstore.Exec(ctx, q, insertStatement(s.table, suffix, c.inserts, c.upserts))
	if is(err, codeOverflow) {
		return sqlstore.ErrRefused // a key is taken that must not be
	}
	return err
}

// commitAll applies swaps in a transaction of their own.
func (s *store) commitAll(ctx context.Context, conn *connection, swaps []driver.Swap, locking string) error {
	return transact(ctx, conn, false, func(tx *pipeline) error {
		c, err := s.compare(ctx, tx, swaps, locking)
		if err != nil {
			return err
		}
		// A commit of nothing but checks is complete once one statement has seen them all hold.
		// It goes on to write only in order to wait for a semi-synchronous replica.
		if len(c.checks.keys) == len(swaps) {
			if semiSync, err := s.isSemiSync(ctx, conn); err != nil || !semiSync {
				return err
			}
		}
		return c.write(ctx, tx, s.table)
	})
}

// writeAll applies swaps within a transaction that is already open on conn.
func (s *store) writeAll(ctx context.Context, conn *connection, swaps []driver.Swap) error {
	if fitsOneStatement(swaps) {
		return s.writeInOne(ctx, conn, swaps)
	}
	tx := &pipeline{connection: conn}
	c, err := s.compare(ctx, tx, swaps, waitForLocks)
	if err == nil {
		err = c.write(ctx, tx, s.table)
	}
	if err != nil {
		return err
	}
	return tx.flush(ctx)
}

// compare locks the rows that must exist, and returns the changes if all are as
// expected. A key that must be absent is left to its INSERT, which takes no gap lock.
func (s *store) compare(ctx context.Context, tx *pipeline, swaps []driver.Swap, locking string) (*changes, error) {
	var keys []driver.Key
	for i := range swaps {
		if swaps[i].Expect != "" {
			keys = append(keys, swaps[i].Row.Key)
		}
	}
	locked, err := s.lock(ctx, tx, keys, locking)
	if err != nil {
		return nil, err
	}
	for i := range swaps {
		if locked[swaps[i].Row.Key] != swaps[i].Expect {
			return nil, sqlstore.ErrRefused
		}
	}
	return changesOf(swaps), nil
}

// WriteEach takes one round trip if all of the swaps apply. To find out which do takes two
// more: one to lock and compare the rows, and one to write and commit.
func (s *store) WriteEach(ctx context.Context, swaps []driver.Swap) (results []driver.Result, err error) {
	err = s.use(ctx, func(ctx context.Context, conn *connection) error {
		results = driver.Results(len(swaps), driver.Applied)
		small := !slices.ContainsFunc(swaps, isLarge)
		if small && conn.own() && allInserts(swaps) {
			if err := s.writeInOne(ctx, conn, swaps); !isRefusal(err) {
				return err
			}
		} else if small && conn.multiStatements && !s.lastBatchMissed.Load() {
			if err := s.commitUnlocked(ctx, conn, changesOf(swaps)); conn.discard || !isRefusal(err) && !errors.Is(err, errRowChanged) {
				return err
			}
		}
		return transact(ctx, conn, true, func(tx *pipeline) error {
			results, err = s.writeEach(ctx, tx, swaps)
			s.lastBatchMissed.Store(slices.ContainsFunc(results, func(r driver.Result) bool { return r.Outcome != driver.Applied }))
			return err
		})
	})
	if isContention(err) || isRefusal(err) {
		// A write met a row that was locked, or newer than the locking read.
		return driver.Results(len(swaps), driver.Busy), nil
	}
	return results, err
}

// commitUnlocked is [store.commitUnread] for a batch, which must not wait: it fails with errRowChanged if a row to update is locked.
func (s *store) commitUnlocked(ctx context.Context, conn *connection, c *changes) error {
	return transact(ctx, conn, false, func(tx *pipeline) error {
		if keys := c.replaced.keys; keys != nil {
			tx.queue("SELECT " + oneOrFail("COUNT(*) = "+strconv.Itoa(len(keys))) + " INTO @versa_held FROM " + s.table.Quoted + byPrimaryKey +
				" WHERE " + newKeySet(keys).predicate() + skipLocked)
		}
		return c.writeUnread(ctx, tx, s.table)
	})
}

// isLarge reports whether a value costs less in a prepared statement of its own than as hexadecimal text in its batch's.
func isLarge(s driver.Swap) bool { return len(s.Row.Value) > 64<<10 }

func (s *store) writeEach(ctx context.Context, tx *pipeline, swaps []driver.Swap) ([]driver.Result, error) {
	keys := make([]driver.Key, len(swaps))
	for i := range swaps {
		keys[i] = swaps[i].Row.Key
	}
	locked, err := s.lock(ctx, tx, keys, skipLocked)
	if err != nil {
		return nil, err
	}
	var c changes
	results := make([]driver.Result, len(swaps))
	for i := range swaps {
		switch version := locked[keys[i]]; {
		case version == swaps[i].Expect:
			results[i].Outcome = driver.Applied
			if !isLarge(swaps[i]) {
				c.add(&swaps[i])
			} else if err := s.table.Swap(ctx, tx.connection, &swaps[i]); err != nil {
				return nil, err
			}
		case version != "":
			results[i].Outcome = driver.Refused
		default:
			results[i].Outcome = driver.Busy // skipped, or absent: the answer does not say which
		}
	}
	return results, c.write(ctx, tx, s.table)
}

// lock returns the versions of the rows that it locked.
func (s *store) lock(ctx context.Context, tx *pipeline, keys []driver.Key, locking string) (map[driver.Key]string, error) {
	if keys == nil {
		return nil, nil
	}
	set := newKeySet(keys)
	var c sqlstore.Cells
	var version string
	versions := make(map[driver.Key]string, len(keys))
	// The writes that follow may share a request with their COMMIT. If the network delivered
	// that request twice, the second copy would commit each write by itself. So it begins by
	// releasing a savepoint, which succeeds only once, and only in this transaction.
	if tx.multiStatements {
		tx.queue("SAVEPOINT locked")
		defer tx.queue("RELEASE SAVEPOINT locked")
	}
	err := tx.each(ctx, set.query(s.table, "version", locking), append(set.targets(&c), &version), func() {
		versions[c.Key()] = version
	})
	return versions, err
}
