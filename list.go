package versa

import (
	"cmp"
	"context"
	"iter"
	"strconv"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/filter"
)

const (
	defaultPageSize  = 100
	iteratorPageSize = 1000
	maxPageSize      = 10_000
	maxPageBytes     = 8 << 20
	maxScanRows      = 1024
)

// All iterates over the records that q selects, a page at a time. An error is
// its last item. A record that stays unchanged meanwhile appears exactly once.
func All(ctx context.Context, r Repository, q Query, opts ...ReadOption) iter.Seq2[Record, error] {
	q.PageSize = cmp.Or(q.PageSize, iteratorPageSize)
	return func(yield func(Record, error) bool) {
		for q := q; ; {
			page, err := r.List(ctx, q, opts...)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, rec := range page.Records {
				if !yield(rec, nil) {
					return
				}
			}
			if q.Cursor = page.Next; q.Cursor == "" {
				return
			}
		}
	}
}

func (r *repository) List(ctx context.Context, q Query, opts ...ReadOption) (page Page, err error) {
	err = r.do(ctx, OpList, Key{Partition: q.Partition}, func(c *call) error {
		l, err := c.newListing(&q, isEventual(opts))
		if err != nil || (l.To != "" && l.From >= l.To) {
			return err
		}
		if q.AllPartitions {
			err = l.fillAcrossPartitions()
		} else {
			err = l.fillInOrder()
		}
		if err == nil {
			page = l.page
		}
		return err
	})
	return page, err
}

// A listing fills one page.
type listing struct {
	driver.Range
	scanner
	tests []filter.Test
	query string // the digest that its cursors are tied to
	size  int
	page  Page
	bytes int
}

func (c *call) newListing(q *Query, eventual bool) (*listing, error) {
	if err := q.validate(); err != nil {
		return nil, err
	}
	tests, err := compileFilters(q.Where)
	if err != nil {
		return nil, err
	}
	l := &listing{Range: q.bounds(c.namespace), scanner: scanner{call: c}, tests: tests, size: min(cmp.Or(q.PageSize, defaultPageSize), maxPageSize)}
	l.LiveAt, l.Where, l.Eventual = driver.MicrosOf(c.now()), filter.Conditions(tests), eventual
	if c.limits.Metered {
		l.Where = filter.MeteredConditions(tests)
	}
	l.Phrase, l.query = filter.Phrase(l.Where), l.digest()
	if q.Cursor != "" {
		return l, l.resume(q.Cursor)
	}
	return l, nil
}

func (l *listing) digest() string {
	parts := []string{l.Namespace, l.Partition, l.From, l.To, strconv.FormatBool(l.Descending)}
	if l.AllPartitions {
		parts = append(parts, l.call.limits.System) // the position is that backend's own
	}
	for _, t := range l.tests {
		parts = append(parts, t.String())
	}
	return digest(parts...)
}

func (l *listing) resume(cursor string) error {
	position, err := parseCursor(l.query, cursor)
	switch {
	case err != nil:
		return err
	case l.AllPartitions:
		l.Token = position
		return nil
	case l.Descending:
		l.To = lowerEnd(l.To, position)
	default:
		l.From = max(l.From, position+"\x01") // IDs hold no NUL, so this is the next there can be
	}
	return validateName("cursor's ID", position, MaxKeyBytes)
}

func (l *listing) wants(row *driver.Row) bool {
	return row.Live(l.LiveAt) && filter.Match(l.tests, row.Value)
}

// add adds one of so many rows that a scan gave.
func (l *listing) add(row *driver.Row, of int) {
	if l.page.Records == nil {
		l.page.Records = make([]Record, 0, min(of, l.size))
	}
	l.page.Records = append(l.page.Records, writtenRecord(row))
	l.bytes += len(row.Value)
}

// fillInOrder looks one match past the page, so that the last page has no Next.
func (l *listing) fillInOrder() error {
	for l.Limit = min(l.size+1, maxScanRows); ; {
		got, err := l.step(&l.Range)
		if err != nil {
			return err
		}
		had := len(l.page.Records)
		for i := range got.rows {
			if !l.wants(&got.rows[i]) {
				continue
			}
			if n := len(l.page.Records); n == l.size || l.bytes >= maxPageBytes {
				l.page.Next = makeCursor(l.query, l.page.Records[n-1].Key.ID)
				return nil
			}
			l.add(&got.rows[i], len(got.rows))
		}
		if l.Token = got.next; l.Token == "" {
			return nil
		}
		l.aim(l.size+1-len(l.page.Records), len(l.page.Records)-had)
	}
}

// aim sets the limit at which the next scan should find what is missing, going
// by what the last one found. Where a server filters, each row too many is a long search.
func (l *listing) aim(missing, found int) {
	if found == 0 {
		l.Limit = min(2*l.Limit, maxScanRows)
	} else {
		l.Limit = min(max(missing, missing*l.Limit/found), maxScanRows)
	}
}

// fillAcrossPartitions can end a page only where a scan ends, since only the
// backend's token says where that is. So a scan that finds too many is repeated, shorter.
func (l *listing) fillAcrossPartitions() error {
	for l.Limit = min(l.size, maxScanRows); ; {
		got, err := l.step(&l.Range)
		if err != nil {
			return err
		}
		var wanted []int
		for i := range got.rows {
			if l.wants(&got.rows[i]) {
				wanted = append(wanted, i)
			}
		}
		if room := l.size - len(l.page.Records); len(wanted) > room {
			l.Limit = wanted[room]
			continue
		}
		for _, i := range wanted {
			l.add(&got.rows[i], len(wanted))
		}
		if l.Token = got.next; l.Token == "" {
			return nil
		}
		if len(l.page.Records) == l.size || l.bytes >= maxPageBytes {
			l.page.Next = makeCursor(l.query, l.Token)
			return nil
		}
		l.aim(l.size-len(l.page.Records), len(wanted))
	}
}
