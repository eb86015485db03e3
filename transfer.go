package versa

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa/driver"
)

// The methods in this file lend the core's rules to internal/transfer, which
// moves whole rows and finds them by type assertion. They are no part of
// Repository, and are not confined to its namespace.

const (
	opReadRows  Operation = "read rows"
	opScanRows  Operation = "scan rows"
	opWriteRows Operation = "write rows"

	receiptAllowance = 4 << 10 // how much larger than a value a receipt may be
	loneWrites       = 8       // how many writes of one WriteRows travel alone at once
)

// ValueLimit returns the most bytes that a record's value may have.
func (r *repository) ValueLimit() int { return r.maxValueBytes }

// ReadRows is [driver.Store.Read] for any number of keys, with retries.
func (r *repository) ReadRows(ctx context.Context, keys []driver.Key) (rows []driver.Row, err error) {
	err = r.do(ctx, opReadRows, Key{}, func(c *call) error {
		rows, err = c.readInParts(keys, false)
		return err
	})
	return rows, err
}

// ReadDurableRows is ReadRows for a writer, who may leave a row as it is only if it would survive a failover.
func (r *repository) ReadDurableRows(ctx context.Context, keys []driver.Key) (rows []driver.Row, err error) {
	err = r.do(ctx, opReadRows, Key{}, func(c *call) error {
		if rows, err = c.readInParts(keys, false); err == nil {
			rows, err = c.readDurable(rows)
		}
		return err
	})
	return rows, err
}

// ScanRows is [driver.Store.Scan] with retries.
func (r *repository) ScanRows(ctx context.Context, within driver.Range) (rows []driver.Row, next string, err error) {
	var page scanned
	err = r.do(ctx, opScanRows, Key{}, func(c *call) error {
		page, err = c.scan(within)
		return err
	})
	return page.rows, page.next, err
}

// WriteRows applies each swap on its merits, with retries. They must fit one
// call of [driver.Merger.WriteEach], or be just one. It settles nothing: a swap
// may be refused by an earlier attempt of its own, and after an error any may have applied.
func (r *repository) WriteRows(ctx context.Context, swaps []driver.Swap) (results []driver.Result, err error) {
	results = driver.Results(len(swaps), driver.Busy)
	if merger, ok := r.store.(driver.Merger); ok && len(swaps) > 1 {
		if err := r.persistWrite(ctx, merger.WriteEach, swaps, results); err != nil {
			return nil, err
		}
	}
	alone, ctx := errgroup.WithContext(ctx)
	alone.SetLimit(loneWrites)
	for i := range swaps {
		if results[i].Outcome == driver.Busy {
			alone.Go(func() error { return r.persistWrite(ctx, r.store.Write, swaps[i:i+1], results[i:i+1]) })
		}
	}
	return results, alone.Wait()
}

func (r *repository) persistWrite(ctx context.Context, write writeFunc, swaps []driver.Swap, results []driver.Result) error {
	return r.do(ctx, opWriteRows, Key{}, func(c *call) error {
		return c.persist(func() error {
			answers, err := attempt(c, WriteRequest, func(ctx context.Context) writeReply {
				return c.askWrite(ctx, c.backoff.Policy.AttemptTimeout, write, swaps)
			})
			if err == nil {
				copy(results, answers)
				c.noteWrite(swaps)
			}
			return err
		})
	})
}

// AdmitRow returns why a live row from elsewhere breaks a rule or a limit, if it
// does. It sets Irregular, and an expiry that only the version gives.
func (r *repository) AdmitRow(row *driver.Row) error {
	err := cmp.Or(validateRowKey(row.Key), r.admitValue(row), admitVersion(row))
	if e, ok := undescribed(err); ok {
		return e.Err
	}
	return err
}

func validateRowKey(key driver.Key) error {
	if key.Namespace != "" {
		if err := validateName("namespace", key.Namespace, MaxNamespaceBytes); err != nil {
			return err
		}
	}
	return Key{key.Partition, key.ID}.validate()
}

func (r *repository) admitValue(row *driver.Row) error {
	limit := r.maxValueBytes
	if row.Key.Kind == driver.Receipt {
		limit += receiptAllowance
	}
	if len(row.Value) > limit {
		return tooLargef("the value has %d bytes, and the limit is %d; max_value_bytes in the URL raises it where the backend holds more", len(row.Value), limit)
	}
	if row.Key.Kind == driver.Receipt {
		row.Irregular = true
		return validateReceipt(row.Value, limit)
	}
	doc, err := parseDocument(row.Value, limit)
	row.Irregular = doc.irregular
	return err
}

// validateReceipt takes the elements one by one, since the array is a level deeper than a value may be.
func validateReceipt(text []byte, limit int) error {
	body := gjson.ParseBytes(text)
	for _, element := range body.Array() {
		if _, err := parseDocument([]byte(element.Raw), limit); err != nil {
			return err
		}
	}
	if !body.IsArray() || !gjson.ValidBytes(text) || !body.Get("0.call").Exists() {
		return invalidf("the value is not a receipt's")
	}
	return nil
}

func admitVersion(row *driver.Row) error {
	if row.Version == "" {
		return nil
	}
	s, err := Version(row.Version).stamp()
	if err == nil && row.ExpiresAt != 0 && row.ExpiresAt != s.expires {
		return invalidf("the expiry is not the one that the version was written with; leave out the version to change it")
	}
	row.ExpiresAt = s.expires
	return err
}

// SwapFor returns the swap that puts want, which is admitted or has no value, in
// place of have, as read. It keeps the version and the update time of want, and
// makes those that are missing.
func (r *repository) SwapFor(have, want *driver.Row) (driver.Swap, error) {
	b, err := baseOf(have)
	if err != nil {
		return driver.Swap{}, describe(err, opWriteRows, Key{have.Key.Partition, have.Key.ID})
	}
	now := r.now()
	s := r.swap(b, document{want.Value, want.Irregular}, want.ExpiresAt, now)
	s.Row.UpdatedAt = cmp.Or(want.UpdatedAt, s.Row.UpdatedAt)
	if s.Row.PurgeAt != 0 {
		s.Row.PurgeAt = max(s.Row.PurgeAt, purgeTime(&s.Row))
	}
	if want.Version == "" {
		return s, nil
	}
	kept, err := Version(want.Version).stamp()
	s.Row.Version = want.Version
	s.Row.Trail.Old, s.Row.Trail.Current = refitTrail(have.Trail, kept.position)
	return s, err
}

// refitTrail divides a trail's ids anew, so that its current list is no longer
// than a version from elsewhere says. It leaves room for one more in the old
// list, and drops the oldest of what does not fit.
func refitTrail(trail driver.Trail, at trailPosition) (old, current []byte) {
	ids := slices.Concat(trail.Old, trail.Current)
	split := max(0, len(ids)-min(int(at.length), trailLength)*driver.WriteIDSize)
	first := max(0, split-(trailLength-1)*driver.WriteIDSize)
	return bytes.Clone(ids[first:split]), ids[split:]
}
