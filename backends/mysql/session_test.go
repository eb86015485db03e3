package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/sqlstore"
)

func TestInTxIsReplayedAfterTheServerKillsIt(t *testing.T) {
	onBoth(t, func(s *site) {
		r, runs := s.open(s.url), 0
		s.ok(r.InTx(s.Context(), Session{}, func(ctx context.Context, tx *Tx, repo versa.Repository) error {
			var id int
			if err := errors.Join(increment(ctx, repo, key(1)), tx.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&id)); err != nil {
				return err
			}
			if runs++; runs == 1 {
				s.exec(fmt.Sprint("KILL ", id))
			}
			return nil
		}))
		s.want(runs, 2, "runs")
		s.want(s.counter(r, key(1)), 1, "the counter")
	})
}

// crossed runs two parties, each of which must lock its first row, call meet, and lock its second.
func (s *site) crossed(party func(first, second int, meet func()) error) (runs int) {
	var holding sync.WaitGroup
	var meetings atomic.Int32
	holding.Add(2)
	s.concurrently(2, func(i int) error {
		meet := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		return party(i, 1-i, func() { meetings.Add(1); meet() })
	})
	return int(meetings.Load())
}

func TestDeadlocks(t *testing.T) {
	onBoth(t, func(s *site) {
		r, table := s.open(s.url), s.newTable("id INT PRIMARY KEY, n INT")
		s.exec("INSERT INTO " + table + " VALUES (0, 0), (1, 0)")
		add := func(id int) string { return fmt.Sprint("UPDATE ", table, " SET n = n + 1 WHERE id = ", id) }

		s.want(s.crossed(func(first, second int, meet func()) error {
			return r.InTx(s.Context(), Session{}, func(ctx context.Context, tx *Tx, _ versa.Repository) error {
				_, _ = tx.ExecContext(ctx, add(first))
				meet()
				// The deadlock shows only as the rows are read, and the function hides it.
				if rows, err := tx.QueryContext(ctx, fmt.Sprint("SELECT n FROM ", table, " WHERE id BETWEEN ", second, " AND 1 FOR UPDATE")); err == nil {
					_, _ = rows.Next(), errors.Join(rows.Close(), rows.Err())
				}
				_, _ = tx.ExecContext(ctx, add(second))
				return nil
			})
		}), 3, "runs of InTx")

		s.want(s.crossed(func(first, second int, meet func()) error {
			return r.WithConn(s.Context(), Session{Settings: map[string]string{"@step": "1"}}, func(ctx context.Context, conn *Conn) error {
				return conn.Retry(ctx, func() error {
					err := sqlstore.Exec(ctx, conn, "BEGIN", add(first))
					meet()
					return errors.Join(err, sqlstore.Exec(ctx, conn, strings.Replace(add(second), "+ 1", "+ @step", 1), "COMMIT"))
				})
			})
		}), 3, "runs of Retry")
		s.want(s.number("SELECT SUM(n) FROM "+table), 8, "the sum")
	})
}

func TestSessionSettingsStayData(t *testing.T) {
	onBoth(t, func(s *site) {
		r := s.open(s.url)
		const tenant = `x'; DROP TABLE t; -- \😀`
		session := Session{Settings: map[string]string{"@tenant": tenant, "time_zone": "+02:00", "div_precision_increment": "7"}}
		s.ok(r.WithConn(s.Context(), session, func(ctx context.Context, conn *Conn) error {
			s.wantErr(errOf(conn.ExecContext(ctx, "DO 1; DO 2")), nil, "syntax")
			var got string
			err := conn.QueryRowContext(ctx, "SELECT CONCAT(@tenant, @@time_zone, @@div_precision_increment, ?)", uint64(1<<63)).Scan(&got)
			if want := tenant + "+02:0079223372036854775808"; got != want {
				s.Errorf("got %q, want %q", got, want)
			}
			return err
		}))
		run := func(session Session) error {
			return r.WithConn(s.Context(), session, func(context.Context, *Conn) error { return errors.New("it ran") })
		}
		s.wantErr(run(Session{Role: "a`b"}), versa.ErrInvalid, "role")
		s.wantErr(run(Session{Settings: map[string]string{"a = 1, b": "1"}}), versa.ErrInvalid, "variable's name")
		s.wantErr(run(Session{Settings: map[string]string{"no_such_thing": "1"}}), nil, "no_such_thing")
		s.wantErr(run(Session{Role: "no_such_role"}), nil, "no_such_role")
		s.want(int(versa.StatsOf(r).Retries), 0, "retries")
		s.ok(r.Close())
		s.wantErr(run(Session{}), versa.ErrClosed, "")
	})
}

func TestCancelledStatementDoesNotRunOn(t *testing.T) {
	onBoth(t, func(s *site) {
		running := func() bool {
			return s.number("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DO SLEEP(60) /* "+s.table+"%'") > 0
		}
		ctx, cancel := context.WithCancel(s.Context())
		done := make(chan error)
		r := s.open(s.url)
		go func() {
			done <- r.WithConn(ctx, Session{}, func(ctx context.Context, conn *Conn) error {
				return sqlstore.Exec(ctx, conn, "DO SLEEP(60) /* "+s.table+" */")
			})
		}()
		s.eventually("running", running)
		cancel()
		s.wantErr(<-done, context.Canceled, "")
		s.eventually("stopped", func() bool { return !running() })
	})
}

func TestFiftyTenantsShareTwoConnections(t *testing.T) {
	onBoth(t, func(s *site) {
		user, userURL := s.newUser("SELECT, INSERT, UPDATE")
		var database string
		s.ok(s.admin.QueryRow("SELECT DATABASE()").Scan(&database))
		s.exec("GRANT CREATE TEMPORARY TABLES ON " + database + ".* TO " + user)
		roles := []string{"", newName(), newName()}
		for _, role := range roles[1:] {
			s.exec("CREATE ROLE "+role, "GRANT "+role+" TO "+user)
			s.Cleanup(func() { s.exec("DROP ROLE " + role) })
		}
		db := s.openDB(userURL, "")
		db.SetMaxOpenConns(2)
		for name, r := range map[string]*Repository{"own": s.open(userURL + "&pool_max_open=2"), "borrowed": s.borrow(db)} {
			s.concurrently(50, func(i int) error {
				tenant, random := fmt.Sprint(name, i), rand.New(rand.NewPCG(1, uint64(i)))
				committed := 0
				for range 2 {
					done, err := visit(s.Context(), r.Namespace(tenant), tenant, roles[random.IntN(3)], committed, random.IntN(4))
					if err != nil {
						return err
					}
					if done {
						committed++
					}
				}
				return nil
			})
		}
	})
}

// visit checks what a tenant sees, and dirties its connection. Then it panics, is cancelled or commits.
func visit(ctx context.Context, r *Repository, tenant, role string, committed, ending int) (done bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() {
		if p := recover(); p != nil && p != tenant {
			panic(p)
		}
	}()
	err = r.InTx(ctx, Session{Role: role, Settings: map[string]string{"@" + tenant: "1"}}, func(ctx context.Context, tx *Tx, repo versa.Repository) error {
		var seenRole, leftover string
		if err := tx.QueryRowContext(ctx, "SELECT COALESCE(CURRENT_ROLE(), 'NONE'), COALESCE(@last, '')").Scan(&seenRole, &leftover); err != nil {
			return err
		}
		page, err := repo.List(ctx, versa.Query{Partition: "p"})
		if err != nil || !strings.Contains(seenRole, cmp.Or(role, "NONE")) || leftover != "" || len(page.Records) != committed {
			return fmt.Errorf("%s sees the role %s, the setting %q and %d records: %w", tenant, seenRole, leftover, len(page.Records), err)
		}
		err = errors.Join(increment(ctx, repo, key(committed)), sqlstore.Exec(ctx, tx, "CREATE TEMPORARY TABLE scratch (n INT)", "SET @last = '"+tenant+"'"))
		switch {
		case err == nil && ending == 0:
			panic(tenant)
		case ending == 1:
			cancel()
		}
		return err
	})
	if ending == 1 && errors.Is(err, context.Canceled) {
		return false, nil
	}
	return true, err
}
