package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

// A lockless server accepts a locking read and takes no lock, as TiDB does with
// SKIP LOCKED. It lets a rival in before the statement that follows one.
type lockless struct {
	sqldriver.Connector
	rival func()
}

type locklessConn struct {
	sqlstore.DriverConn
	server  *lockless
	hasRead bool
}

func (l *lockless) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := l.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &locklessConn{DriverConn: conn.(sqlstore.DriverConn), server: l}, nil
}

func (c *locklessConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	query, _, c.hasRead = strings.Cut(query, waitForLocks)
	return c.DriverConn.QueryContext(ctx, query, args)
}

func (c *locklessConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if rival := c.server.rival; c.hasRead && rival != nil {
		c.server.rival = nil
		rival()
	}
	c.hasRead = false
	return c.DriverConn.ExecContext(ctx, query, args)
}

func TestNoWriteCountsOnALock(t *testing.T) {
	onBoth(t, func(s *site) {
		server := &lockless{Connector: s.connector(s.url, "sql_mode=''&clientFoundRows=true")}
		db := sql.OpenDB(server)
		defer db.Close()
		store, ctx := s.borrow(db).store, s.Context()
		inTx := func(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
			tx := must(store.openSession(ctx, Session{}))
			defer tx.Close()
			s.ok(tx.Begin(ctx))
			results, err := tx.Write(ctx, swaps)
			if err == nil {
				err = tx.Commit(ctx)
			}
			return results, err
		}
		check := driver.Swap{Row: driver.Row{Key: swap(0, "", "").Row.Key}, Expect: "a", Check: true}
		updates, checked := swaps(2, "a", "b"), []driver.Swap{check, swap(1, "a", "b"), swap(2, "", "b")}
		for _, c := range []struct {
			name  string
			write func(context.Context, []driver.Swap) ([]driver.Result, error)
			swaps []driver.Swap
		}{
			{"merged writes", store.WriteEach, updates},
			{"a large commit", store.Write, append(swaps(2+maxCompactRows, "", "b")[2:], updates...)},
			{"a commit's check", store.Write, checked},
			{"merged commits", store.WriteGroup, updates},
			{"merged commits' check", store.WriteGroup, checked},
			{"a commit in InTx", inTx, updates},
			{"a lone check in InTx", inTx, checked[:1]},
		} {
			for _, rival := range []string{"UPDATE " + s.table + " SET version = 'rival'", "DELETE FROM " + s.table} {
				s.exec("DELETE FROM " + s.table)
				s.ok(errOf(store.Write(ctx, swaps(2, "", "a"))))
				server.rival = func() { s.exec(rival + " WHERE id = '0'") }
				results, err := c.write(ctx, c.swaps)
				if (err == nil && results[0].Outcome != driver.Busy) || (err != nil && retry.ClassOf(err) != retry.NotApplied) {
					s.Errorf("%s after %.6s: got %v, %v; want it to be sent again", c.name, rival, results, err)
				}
				s.want(s.number("SELECT COUNT(*) FROM "+s.table+" WHERE version = 'b'"), 0, c.name+", rows written")
			}
		}
	})
}

func TestCheckLeavesItsRowAsItWas(t *testing.T) {
	onBoth(t, func(s *site) {
		r, ctx := s.open(s.url), s.Context()
		version := must(r.Create(ctx, key(1), []byte("1")))
		row := func() (text string) {
			s.ok(s.admin.QueryRow("SELECT HEX(CONCAT_WS(' ', " + sqlstore.Columns + ")) FROM " + s.table + " WHERE id = '1'").Scan(&text))
			return text
		}
		before := row()
		s.ok(errOf(r.Commit(ctx, []versa.Op{versa.CheckOp(key(1), version), versa.CreateOp(key(2), []byte("1"))})))
		if after := row(); after != before {
			s.Errorf("the row was %s, and is %s", before, after)
		}
	})
}

// The first copy inserts the row that it should have found, and fails with its transaction open.
func TestADoubledCommitLeavesNothingOfARefusedCopy(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		store := s.open(p.URL()).store
		p.SetRule(proxy.Once(proxy.Write, proxy.Fault{Action: proxy.Duplicate}))
		results := must(store.Write(s.Context(), append(swaps(maxCompactRows, "", "b"), swap("absent", "a", "b"))))
		s.want(int(results[0].Outcome), int(driver.Refused), "the outcome")
		s.want(s.number("SELECT COUNT(*) FROM "+s.table), 0, "rows")
	})
}

func TestARefusalLeavesTheCallersTransactionAsItWas(t *testing.T) {
	onBoth(t, func(s *site) {
		store, ctx := s.open(s.url).store, s.Context()
		s.ok(errOf(store.Write(ctx, swaps(3, "", "a"))))
		overwrite, taken := swap(0, "", "b"), swap(2, "", "b")
		overwrite.Unconditional = true
		remove := driver.Swap{Row: driver.Row{Key: swap(1, "", "").Row.Key}, Expect: "a", Remove: true}
		tx := must(store.openSession(ctx, Session{}))
		defer tx.Close()
		s.ok(tx.Begin(ctx))
		for _, refused := range [][]driver.Swap{{overwrite, taken}, {overwrite, remove, taken}} {
			s.want(int(must(tx.Write(ctx, refused))[0].Outcome), int(driver.Refused), "the outcome")
		}
		s.ok(errOf(tx.Write(ctx, []driver.Swap{remove})))
		s.ok(tx.Commit(ctx))
		s.want(s.number("SELECT COUNT(*) FROM "+s.table), 2, "rows")
		s.want(s.number("SELECT COUNT(*) FROM "+s.table+" WHERE version = 'a'"), 2, "unchanged rows")
	})
}

// The entries' keys sort before the record's, and their number decides which statement is sent.
// Unless each of those locks the record first, the racers deadlock.
func TestRacingCreatesWithEntriesLockInOneOrder(t *testing.T) {
	onBoth(t, func(s *site) {
		r := s.open(s.url)
		s.warm(r, 4)
		for round := range 60 {
			var racers sync.WaitGroup
			var applied atomic.Int32
			for _, entries := range []int{2, 4, 6, 8} {
				commit := []driver.Swap{swap(round, "", "a")}
				commit[0].Row.Key.Partition = "東京"
				for i := range entries {
					entry := swap(round*10+i, "", "a")
					entry.Row.Key.Kind, entry.Unconditional = driver.Entry, true
					commit = append(commit, entry)
				}
				racers.Go(func() {
					if results, err := r.store.Write(s.Context(), commit); err != nil {
						s.Errorf("a create with %d entries: %v", entries, err)
					} else if results[0].Outcome == driver.Applied {
						applied.Add(1)
					}
				})
			}
			racers.Wait()
			s.want(int(applied.Load()), 1, "creates that won")
		}
	})
}
