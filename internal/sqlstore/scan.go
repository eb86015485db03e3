package sqlstore

import (
	"context"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// filteredRows caps the LIMIT of a filtered scan, and so the milestones that it sends.
const filteredRows = 256

// A ReadFunc returns the rows of keys, as [driver.Store.Read] does.
type ReadFunc func(ctx context.Context, q Querier, keys []driver.Key) ([]driver.Row, error)

// A scanned row has a nil Value if it is a tombstone, or a milestone whose value was left out.
type scanned struct {
	driver.Row
	size int // of the stored value
}

// withheld reports whether the value is wanted, but was too large to come with the rest.
func (s *scanned) withheld() bool { return s.Value != nil && len(s.Value) < s.size }

// Scan implements [driver.Store.Scan]. It takes one statement, and a call of
// read if some values are much larger than those of the scan before.
func (t *Table) Scan(ctx context.Context, q Querier, r driver.Range, read ReadFunc) (rows []driver.Row, next string, err error) {
	r.Limit = t.scanLimit(&r)
	found, err := t.scanRows(ctx, q, &r)
	if err != nil || len(found) == 0 {
		return nil, "", err
	}
	t.noteSizes(found)
	kept := withinBytes(found)
	if len(kept) < len(found) || len(found) == r.Limit {
		next = sqlpolicy.Token(kept[len(kept)-1].Key)
	}
	if err := fetchWithheld(ctx, q, kept, read); err != nil {
		return nil, "", err
	}
	return wantedRows(&r, kept), next, nil
}

// scanLimit leaves each row room for twice the size that values have lately had.
func (t *Table) scanLimit(r *driver.Range) int {
	limit := min(r.Limit, max(2, driver.MaxScanBytes/int(1+2*t.recentlyScannedValue.Load())))
	if len(r.Where) > 0 {
		return min(limit, filteredRows)
	}
	return limit
}

func (t *Table) noteSizes(found []scanned) {
	total := 0
	for i := range found {
		total += found[i].size
	}
	t.recentlyScannedValue.Store(int64(total / len(found)))
}

func (t *Table) scanRows(ctx context.Context, q Querier, r *driver.Range) ([]scanned, error) {
	query, err := t.scanQuery(r)
	if err != nil {
		return nil, err
	}
	c := Cells{namespace: text(r.Namespace), partition: text(r.Partition), kind: integer(r.Kind)}
	var size integer
	targets := append(c.KeyTargets(nil)[fixedColumns(r):],
		&c.format, &c.version, &c.irregular, &c.updatedAt, &c.expiresAt, &c.purgeAt, &size, &c.value)
	found := make([]scanned, 0, min(r.Limit, 128))
	err = Each(ctx, q, query, nil, targets, func() { found = append(found, scanned{c.Row(), int(size)}) })
	return found, err
}

// withinBytes cuts found after the row that reaches [driver.MaxScanBytes].
func withinBytes(found []scanned) []scanned {
	total := 0
	for i := range found {
		if found[i].Value != nil {
			total += found[i].size
		}
		if total >= driver.MaxScanBytes {
			return found[:i+1]
		}
	}
	return found
}

// fetchWithheld replaces each such row whole, since it may have changed meanwhile.
func fetchWithheld(ctx context.Context, q Querier, found []scanned, read ReadFunc) error {
	var keys []driver.Key
	var places []*driver.Row
	for i := range found {
		if found[i].withheld() {
			keys, places = append(keys, found[i].Key), append(places, &found[i].Row)
		}
	}
	if keys == nil {
		return nil
	}
	rows, err := read(ctx, q, keys)
	for i, row := range rows {
		row.Key = keys[i]
		*places[i] = row
	}
	return err
}

func wantedRows(r *driver.Range, found []scanned) []driver.Row {
	wantsTombstones := r.LiveAt == 0 && len(r.Where) == 0
	rows := make([]driver.Row, 0, len(found))
	for i := range found {
		if row := &found[i].Row; row.Exists() && r.Holds(row.Key) && (row.Value != nil || wantsTombstones) {
			rows = append(rows, *row)
		}
	}
	return rows
}
