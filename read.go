package versa

import (
	"context"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/batch"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
)

func (r *repository) Get(ctx context.Context, key Key, opts ...ReadOption) (rec Record, err error) {
	err = r.do(ctx, OpGet, key, func(c *request.Call) error {
		stored := r.storedKey(key)
		if err := row.ValidateKey(stored); err != nil {
			return err
		}
		rows, err := r.read(c, []driver.Key{stored}, readMode(opts))
		if err != nil {
			return err
		}
		if !rows[0].Live(driver.MicrosOf(r.table.Now())) {
			r.table.Sweeps.NoteDead(&rows[0])
			return errs.New(ErrNotFound, nil)
		}
		rec = recordOf(&rows[0])
		return nil
	})
	return rec, err
}

func (r *repository) GetMany(ctx context.Context, keys []Key, opts ...ReadOption) (found []Record, err error) {
	err = r.do(ctx, OpGetMany, Key{}, func(c *request.Call) (err error) {
		found, err = r.getMany(c, keys, readMode(opts))
		return err
	})
	return found, err
}

func (r *repository) getMany(c *request.Call, keys []Key, mode request.Mode) ([]Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	stored, err := r.storedKeys(keys)
	if err != nil {
		return nil, err
	}
	rows, err := batch.ReadOnce(stored, func(distinct []driver.Key) ([]driver.Row, error) { return r.read(c, distinct, mode) })
	if err != nil {
		return nil, err
	}
	found, now := make([]Record, 0, len(keys)), driver.MicrosOf(r.table.Now())
	for i := range rows {
		if rows[i].Live(now) {
			found = append(found, recordOf(&rows[i]))
		}
	}
	return found, nil
}

// maxRemembered is the most keys of a read whose rows are remembered. Remembering would slow a larger one by a fifth.
const maxRemembered = 16

// read returns the rows of distinct keys, and remembers them for the writes that often follow.
func (r *repository) read(c *request.Call, keys []driver.Key, mode request.Mode) ([]driver.Row, error) {
	rows, err := c.Read(keys, mode)
	if mode&request.Eventual == 0 && len(keys) <= maxRemembered {
		r.table.Remember(rows)
	}
	return rows, err
}
