package versa

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
)

func (r *repository) Create(ctx context.Context, key Key, value []byte, opts ...WriteOption) (Version, error) {
	return r.commitOne(ctx, Op{kind: OpCreate, key: key, doc: document{text: value}}, opts)
}

func (r *repository) Replace(ctx context.Context, key Key, value []byte, expected Version, opts ...WriteOption) (Version, error) {
	return r.commitOne(ctx, Op{kind: OpReplace, key: key, doc: document{text: value}, expected: expected}, opts)
}

func (r *repository) Delete(ctx context.Context, key Key, expected Version, opts ...WriteOption) error {
	_, err := r.commitOne(ctx, DeleteOp(key, expected), opts)
	return err
}

func (r *repository) commitOne(ctx context.Context, op Op, opts []WriteOption) (version Version, err error) {
	err = r.do(ctx, op.kind, op.key, func(c *call) error {
		versions, err := c.commit([]Op{op}, gatherWriteOptions(opts))
		if err == nil {
			version = versions[0]
		}
		return err
	})
	return version, err
}

func (r *repository) Commit(ctx context.Context, ops []Op, opts ...WriteOption) (versions []Version, err error) {
	var partition Key
	if len(ops) > 0 {
		partition.Partition = ops[0].key.Partition
	}
	err = r.do(ctx, OpCommit, partition, func(c *call) (err error) {
		if len(ops) > MaxCommitOps {
			return tooLargef("the commit has %d operations, and the limit is %d", len(ops), MaxCommitOps)
		}
		versions, err = c.commit(slices.Clone(ops), gatherWriteOptions(opts))
		return err
	})
	return versions, err
}

// commit applies ops, which it may change, all or none.
func (c *call) commit(ops []Op, options writeOptions) ([]Version, error) {
	if len(ops) == 0 || options.err != nil {
		return nil, options.err
	}
	keys, err := c.prepareOps(ops, options.expiry)
	if err != nil {
		return nil, err
	}
	c.expectReceipt(options.idempotencyKey, ops)
	blind := !slices.ContainsFunc(ops, func(op Op) bool { return !op.expectsVersion() && !op.expectsAbsence() })
	var result outcome
	err = c.contend(func(before *lostRace) (err error) {
		result, err = c.round(before, keys, blind, func(rows []driver.Row, now time.Time) ([]driver.Swap, outcome, error) {
			return c.planOps(ops, rows, now, before == nil)
		})
		return err
	})
	return result.Versions, err
}

// prepareOps validates ops, gives the commit's expiry to those that have none, and returns their keys.
func (c *call) prepareOps(ops []Op, fallback expiry) ([]driver.Key, error) {
	keys, size := make([]driver.Key, len(ops)), 0
	for i := range ops {
		op := &ops[i]
		op.options.expiry = op.options.expiry.or(fallback)
		keys[i], size = c.storedKey(op.key), size+len(op.doc.text)
		err := op.prepare(c.maxValueBytes)
		switch {
		case err != nil:
		case op.key.Partition != ops[0].key.Partition:
			err = invalidf("a commit stays within one partition, that of its first operation")
		case slices.Contains(keys[:i], keys[i]):
			err = invalidf("a commit names each key once; a Replace or Delete checks its version already")
		default:
			err = c.checkCommitSize(size)
		}
		if err != nil {
			return nil, c.blameOp(err, i, op.key)
		}
	}
	return keys, nil
}

func (c *call) checkCommitSize(size int) error {
	if limit := max(MaxCommitBytes, c.maxValueBytes); size > limit {
		return tooLargef("the values come to at least %d bytes, and the limit for one commit is %d", size, limit)
	}
	return nil
}

func (c *call) blameOp(err error, index int, key Key) error {
	if c.Op != OpCommit {
		return err
	}
	return blame(err, index, key)
}

func (c *call) planOps(ops []Op, rows []driver.Row, now time.Time, firstRound bool) ([]driver.Swap, outcome, error) {
	swaps, versions := make([]driver.Swap, len(ops)), make([]Version, len(ops))
	for i := range ops {
		var row *driver.Row
		if rows != nil {
			row = &rows[i]
		}
		swap, err := c.swapFor(&ops[i], row, now)
		if firstRound && errors.Is(err, ErrConflict) {
			// Only a refusal proves a conflict: a plain read may come from a replica that lags.
			swap, err = c.swapFor(&ops[i], nil, now)
		}
		if firstRound && i > 0 && errors.Is(err, ErrConflict) {
			return nil, outcome{}, new(lostRace) // it has expired, but an earlier Op may fail too
		}
		if swaps[i] = swap; err != nil {
			return nil, outcome{}, c.blameOp(err, i, ops[i].key)
		}
		if ops[i].effect() == stores {
			versions[i] = Version(swaps[i].Row.Version)
		} else if ops[i].kind == OpCheck {
			versions[i] = ops[i].expected
		}
	}
	return swaps, outcome{Versions: versions}, nil
}
