package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

func swap(id any, expect, version string) driver.Swap {
	row := driver.Row{Key: driver.Key{Partition: "p", ID: fmt.Sprint(id)}, Format: driver.Format, Version: version, Value: []byte("1")}
	return driver.Swap{Row: row, Expect: expect}
}

func swaps(n int, expect, version string) (swaps []driver.Swap) {
	for i := range n {
		swaps = append(swaps, swap(i, expect, version))
	}
	return swaps
}

func (s *site) wantOutcomes(r *Repository, swaps []driver.Swap, want ...driver.Outcome) {
	s.Helper()
	results, err := r.store.WriteEach(s.Context(), swaps)
	s.ok(err)
	if !slices.EqualFunc(results, want, func(r driver.Result, o driver.Outcome) bool { return r.Outcome == o }) {
		s.Errorf("got %v, want %v", results, want)
	}
}

func TestRoundTrips(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL())
		ctx := s.Context()
		s.warm(r, 1)
		for _, c := range []struct {
			name  string
			write func(context.Context, []driver.Swap) ([]driver.Result, error)
			swaps []driver.Swap
			trips int
		}{
			{"merged inserts", r.store.WriteEach, swaps(10, "", "a"), 1},
			{"merged updates", r.store.WriteEach, append(swaps(10, "a", "b"), swap("other", "", "b")), 1},
			{"a commit", r.store.Write, append(swaps(10, "b", "c"), swap("new", "", "c")), 1},
			{"a first swap", r.store.Write, swaps(1, "c", "d"), 2},
			{"a prepared swap", r.store.Write, swaps(1, "d", "e"), 1},
		} {
			p.ResetCounts()
			if results := must(c.write(ctx, c.swaps)); !slices.Equal(results, driver.Results(len(c.swaps), driver.Applied)) {
				s.Errorf("%s: got %v", c.name, results)
			}
			n := p.Counts()
			s.want(n.Prepares+n.Reads+n.Steps+n.Writes, c.trips, c.name)
			s.want(n.Writes, 1, c.name+", commits")
		}
	})
}

func TestANewRecordOverwritesAStaleEntry(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL())
		for _, c := range []struct {
			id, version string
			outcome     driver.Outcome
			writes      int
		}{{"a", "1", driver.Applied, 1}, {"b", "2", driver.Applied, 2}, {"a", "3", driver.Refused, 1}} {
			entry := swap("x", "", c.version)
			entry.Row.Key.Kind, entry.Unconditional = driver.Entry, true
			p.ResetCounts()
			results := must(r.store.Write(s.Context(), []driver.Swap{swap(c.id, "", c.version), entry}))
			s.want(int(results[0].Outcome), int(c.outcome), "the outcome")
			s.want(p.Counts().Writes, c.writes, "statements")
		}
		s.want(s.number("SELECT COUNT(*) FROM "+s.table+" WHERE version = '2'"), 2, "rows of the second commit")
		s.want(s.number("SELECT COUNT(*) FROM "+s.table), 3, "rows")
	})
}

// An entry's partition starts with a tilde, which sorts before this record's.
func TestAPlainInsertLocksARecordBeforeItsEntries(t *testing.T) {
	record, entry := swap("a", "", "1"), swap("x", "", "1")
	record.Row.Key.Partition = "東京"
	entry.Row.Key.Partition, entry.Row.Key.Kind, entry.Unconditional = "~index", driver.Entry, true
	swaps := []driver.Swap{entry, record}
	for form, rows := range map[string][]driver.Row{"plain": rowsOf(inLockOrder(swaps)), "compact": compactRows(swaps)} {
		if rows[0].Key != record.Row.Key {
			t.Errorf("the %s statement locks %v first", form, rows[0].Key)
		}
	}
}

func TestABatchComparesFirstOnlyAfterOneThatMissed(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL())
		s.wantOutcomes(r, swaps(2, "", "a"), driver.Applied, driver.Applied)
		s.wantOutcomes(r, []driver.Swap{swap(0, "a", "b"), swap("absent", "a", "b")}, driver.Applied, driver.Busy)
		s.want(s.number("SELECT COUNT(*) FROM "+s.table), 2, "rows")
		for i, trips := range []int{2, 1} {
			p.ResetCounts()
			s.wantOutcomes(r, []driver.Swap{swap(0, "bc"[i:i+1], "cd"[i:i+1]), swap(1, "ac"[i:i+1], "cd"[i:i+1])}, driver.Applied, driver.Applied)
			s.want(p.Counts().Requests(), trips, "round trips")
		}
	})
}

func TestABatchWithLargeValuesIsStillOneTransaction(t *testing.T) {
	onBoth(t, func(s *site) {
		r := s.open(s.url)
		large := func(s driver.Swap) driver.Swap { s.Row.Value = slices.Repeat([]byte("1"), 100<<10); return s }
		s.wantOutcomes(r, []driver.Swap{large(swap(0, "", "a")), swap(1, "", "a"), swap(2, "", "a")}, driver.Applied, driver.Applied, driver.Applied)
		s.wantOutcomes(r, []driver.Swap{large(swap(0, "a", "b")), large(swap(1, "stale", "b")), swap(2, "a", "b")}, driver.Applied, driver.Refused, driver.Applied)
		s.want(s.number("SELECT SUM(LENGTH(value) = 102400) FROM "+s.table), 1, "large values")
		s.lockRow("1")
		s.wantOutcomes(r, []driver.Swap{large(swap(0, "b", "c")), large(swap(1, "", "c"))}, driver.Busy, driver.Busy)
		s.want(s.number("SELECT COUNT(*) FROM "+s.table+" WHERE version = 'b'"), 2, "rows at their second version")
	})
}

func TestWriteEachJudgesEachSwapAndWaitsForNoLock(t *testing.T) {
	onBoth(t, func(s *site) {
		for i, r := range []*Repository{s.open(s.url), s.borrow(s.openDB(s.url, ""))} {
			id := func(name string) string { return fmt.Sprint(name, i) }
			s.wantOutcomes(r, []driver.Swap{swap(id("a"), "", "1"), swap(id("b"), "", "1")}, driver.Applied, driver.Applied)
			s.wantOutcomes(r, []driver.Swap{swap(id("a"), "", "2"), swap(id("c"), "", "1")}, driver.Refused, driver.Applied)
			s.lockRow(id("c"))
			s.wantOutcomes(r,
				[]driver.Swap{swap(id("a"), "1", "2"), swap(id("b"), "0", "2"), swap(id("c"), "1", "2"), swap(id("d"), "1", "2"), swap(id("e"), "", "1")},
				driver.Applied, driver.Refused, driver.Busy, driver.Busy, driver.Applied)
			s.wantOutcomes(r, []driver.Swap{swap(id("a"), "2", "3"), swap(id("c"), "", "2")}, driver.Busy, driver.Busy)
		}
		s.want(s.number("SELECT COUNT(*) FROM "+s.table+" WHERE version = '2'"), 2, "rows at their second version")
		s.want(s.number("SELECT COUNT(*) FROM "+s.table), 8, "rows")
	})
}

func TestSweepPassesOverALockedRow(t *testing.T) {
	onBoth(t, func(s *site) {
		r, dead := s.open(s.url), swaps(3, "", "a")
		for i := range dead {
			dead[i].Row.PurgeAt = 1
		}
		s.ok(errOf(r.store.Write(s.Context(), dead)))
		s.lockRow("1")
		s.want(must(r.store.Sweep(s.Context(), time.Now(), 10)), 2, "rows swept")
	})
}

// rowsRead counts what the storage engine fetches for fn. The pool must have one connection.
func (s *site) rowsRead(r *Repository, fn func() error) int {
	s.Helper()
	total := func() (sum int) {
		var name string
		var n int
		s.ok(r.store.autocommit(s.Context(), func(ctx context.Context, q sqlstore.Querier) error {
			return sqlstore.Each(ctx, q, "SHOW SESSION STATUS LIKE 'Handler_read%'", nil, []any{&name, &n}, func() { sum += n })
		}))
		return sum
	}
	first, before := total(), total()
	s.ok(fn())
	return total() - before - (before - first)
}

// The table grows faster than its statistics, as a new one does.
func TestPlansStayOnTheIndex(t *testing.T) {
	onBoth(t, func(s *site) {
		r, ctx := s.open(s.with("pool_max_open=1")), s.Context()
		for _, size := range []int{40, 4000} {
			var rows []driver.Swap
			for i := range size {
				row := swap(fmt.Sprintf("%d-%04d", size, i), "", "a")
				row.Row.Key.Partition = fmt.Sprint("p", i%2)
				rows = append(rows, row)
			}
			rows[0].Row.PurgeAt, rows[1].Row.PurgeAt = 1, 1
			s.ok(errOf(r.store.Write(ctx, rows)))
			a, b, c := rows[size/2].Row.Key, rows[size/2+2].Row.Key, rows[size/2+1].Row.Key
			scan := func(within driver.Range) func() error {
				within.Limit = 2
				return func() error { _, _, err := r.store.Scan(ctx, within); return err }
			}
			stale := []driver.Swap{{Row: driver.Row{Key: a}, Expect: "x"}, {Row: driver.Row{Key: c}, Expect: "x"}}
			for name, fn := range map[string]func() error{
				"read in a partition": func() error { return errOf(r.store.Read(ctx, []driver.Key{a, b})) },
				"read in two":         func() error { return errOf(r.store.Read(ctx, []driver.Key{a, c})) },
				"read in namespaces": func() error {
					return errOf(r.store.Read(ctx, []driver.Key{a, {Namespace: "n", Partition: "p", ID: "1"}}))
				},
				"lock":             func() error { return errOf(r.store.WriteEach(ctx, stale)) },
				"sweep":            func() error { return errOf(r.store.Sweep(ctx, time.Now(), 10)) },
				"first page":       scan(driver.Range{Partition: "p0"}),
				"first page, down": scan(driver.Range{Partition: "p0", Descending: true}),
				"later page":       scan(driver.Range{Partition: "p0", From: a.ID}),
				"later page, down": scan(driver.Range{Partition: "p0", To: a.ID, Descending: true}),
				"all partitions":   scan(driver.Range{AllPartitions: true, Token: "0" + c.Token()}),
				"all namespaces":   scan(driver.Range{AllPartitions: true, AllNamespaces: true, Token: "0" + c.Token()}),
			} {
				if n := s.rowsRead(r, fn); n > 6 && name != "sweep" || n > 15 { // a sweep takes three statements
					s.Errorf("%s read %d rows of %d", name, n, size)
				}
			}
		}
	})
}

func TestSelectiveFilterKeepsThePartitionOffTheWire(t *testing.T) {
	onBoth(t, func(s *site) {
		const records, size = 3000, 300
		var rows []driver.Swap
		for i := range records {
			rows = append(rows, swap(i, "", "a"))
			rows[i].Row.Value = fmt.Appendf(nil, `{"items":%d,"pad":%q}`, i, strings.Repeat("x", size))
		}
		p := s.proxy()
		r := s.open(p.URL())
		s.ok(errOf(r.store.Write(s.Context(), rows)))
		p.ResetCounts()
		page := must(r.List(s.Context(), versa.Query{Partition: "p", Where: []versa.Filter{versa.Where("items", ">", records-3)}}))
		s.want(len(page.Records), 2, "matches")
		if sent := p.Counts().BytesReplied; sent > records*size/100 {
			s.Errorf("the server sent %d bytes of %d", sent, records*size)
		}
	})
}

func TestLargestValues(t *testing.T) {
	onBoth(t, func(s *site) {
		r := s.open(s.url)
		pair := swaps(2, "", "a")
		for i := range pair {
			pair[i].Row.Value = []byte(`"` + strings.Repeat("x", r.store.Limits().ValueBytes+4096-2) + `"`)
		}
		s.ok(errOf(r.store.Write(s.Context(), pair)))
		rows, _, err := r.store.Scan(s.Context(), driver.Range{Partition: "p", Limit: 10})
		s.ok(err)
		s.want(len(rows[0].Value)+len(rows[1].Value), 2*len(pair[0].Row.Value), "bytes read back")
	})
}

func TestWithoutPreparedStatements(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL() + "&prepare=false")
		s.ok(increment(s.Context(), r, key("?")))
		s.ok(increment(s.Context(), r, key("?")))
		s.want(s.counter(r, key("?")), 2, "the counter")
		s.want(p.Counts().Prepares, 0, "statements prepared")
	})
}

func TestNothingResendsBeneathTheCore(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		for i, r := range []*Repository{s.open(p.URL()), s.borrow(s.openDB(p.URL(), ""))} {
			s.warm(r, 2)
			p.ResetCounts()
			p.SetRule(proxy.Once(proxy.Write, proxy.Fault{Action: proxy.LoseReply}))
			_, err := r.store.Write(s.Context(), []driver.Swap{swap(i, "", "a")})
			if err == nil || retry.ClassOf(err) != retry.PerhapsApplied {
				s.Errorf("got %v, want an error that is perhaps applied", err)
			}
			s.want(p.Counts().Writes, 1, "writes sent")
		}
	})
}
