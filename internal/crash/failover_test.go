package crash_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/postgres"
	"github.com/versa-store/versa/conformance/launch"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/internal/transfer"
	"github.com/versa-store/versa/retry"
)

// A pair is a PostgreSQL primary and its synchronous standby. The role app
// waits for the standby, and hides warnings. The administrator does neither.
type pair struct {
	t                *testing.T
	primary, standby *launch.Server
}

func newPair(t *testing.T) *pair {
	testenv.NeedsPrivateServers(t)
	t.Parallel()
	p := &pair{t: t}
	p.primary = p.started(launch.Local(t.Context(), launch.Postgres))
	p.exec(p.primary, "SET scram_iterations = 16", "CREATE ROLE app LOGIN PASSWORD 'app'", "GRANT ALL ON records TO app",
		"ALTER ROLE app SET client_min_messages = error", "ALTER ROLE CURRENT_USER SET synchronous_commit = local")
	p.standby = p.started(launch.PostgresStandby(t.Context(), p.primary.URL))
	p.exec(p.primary, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	p.await(p.primary, "SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
	return p
}

func (p *pair) started(server *launch.Server, err error) *launch.Server {
	p.ok(err)
	p.t.Cleanup(func() { server.Close() })
	return server
}

func (p *pair) ok(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) exec(server *launch.Server, statements ...string) {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), server.URL)
	p.ok(err)
	defer conn.Close(p.t.Context())
	for _, sql := range statements {
		_, err := conn.Exec(p.t.Context(), sql)
		p.ok(err)
	}
}

// await repeats a query until it gives true.
func (p *pair) await(server *launch.Server, query string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		holds := false
		conn, err := pgx.Connect(p.t.Context(), server.URL)
		if err == nil {
			err = errors.Join(conn.QueryRow(p.t.Context(), query).Scan(&holds), conn.Close(p.t.Context()))
		}
		if holds {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s: %v", query, err)
		}
	}
}

// appURL names both servers, so that it leads to whichever is the primary.
func (p *pair) appURL() string {
	u, err := url.Parse(p.primary.URL)
	standby, standbyErr := url.Parse(p.standby.URL)
	p.ok(errors.Join(err, standbyErr))
	u.User, u.Host = url.UserPassword("app", "app"), u.Host+","+standby.Host
	return u.String()
}

func (p *pair) cutOffStandby() {
	p.await(p.standby, "SELECT pg_is_in_recovery()")
	p.exec(p.standby, "ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()")
	p.await(p.primary, "SELECT count(*) = 0 FROM pg_stat_replication")
}

func (p *pair) failOver() {
	p.ok(p.primary.Kill())
	p.exec(p.standby, "SELECT pg_promote()")
}

// endWaits calls a server function on each session that waits for the standby, until it is stopped.
func (p *pair) endWaits(function string) (stop func()) {
	conn, err := pgx.Connect(p.t.Context(), p.primary.URL)
	p.ok(err)
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		defer conn.Close(ctx)
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			_, err := conn.Exec(ctx, "SELECT "+function+"(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
			if err != nil && ctx.Err() == nil {
				p.t.Error(err)
				return
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

var brief = retry.Policy{MaxAttempts: 3, BaseDelay: time.Millisecond, AttemptTimeout: 300 * time.Millisecond}

func TestNoAcknowledgedWriteIsLostInAFailover(t *testing.T) {
	p := newPair(t)
	ws := startWriters(t, "writer", open(t, p.appURL(), versa.WithRetry(brief)))
	ws.awaitMore(t, 100, acknowledged)
	p.cutOffStandby()
	ws.awaitMore(t, 16, ended) // each attempt times out
	for _, function := range []string{"pg_cancel_backend", "pg_terminate_backend"} {
		stop := p.endWaits(function)
		ws.awaitMore(t, 50, ended)
		stop()
	}
	p.ok(p.primary.Restart(t.Context()))
	ws.awaitMore(t, 24, ended)
	p.failOver()
	ws.awaitMore(t, 100, acknowledged)
	ws.stop()
	audit(t, open(t, p.standby.URL), ws.ledger)
	if ws.count(unknown) == 0 {
		t.Error("no write was left waiting for the standby")
	}
}

// repeatables are calls that a caller may repeat after an unknown outcome. Each
// leaves the record at its key absent, if it was there, and else present.
var repeatables = map[string]func(context.Context, *postgres.Repository, versa.Key) error{
	"Create with an idempotency key": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		_, err := repo.Create(ctx, key, []byte(`1`), versa.IdempotencyKey(key.ID))
		return err
	},
	"Put with an idempotency key": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		_, err := repo.Put(ctx, key, []byte(`1`), versa.IdempotencyKey(key.ID))
		return err
	},
	"Transact with an idempotency key": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		return versa.Transact(ctx, repo, key.Partition, func(tx *versa.Tx) error { return tx.Put(key.ID, []byte(`1`)) }, versa.IdempotencyKey(key.ID))
	},
	"Transact that finds its work done": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		return versa.Transact(ctx, repo, key.Partition, func(tx *versa.Tx) error {
			if err := tx.Create(key.ID, []byte(`1`)); !errors.Is(err, versa.ErrExists) {
				return err
			}
			return nil
		})
	},
	"Update that finds its work done": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		_, err := repo.Update(ctx, key, func(current versa.Record) ([]byte, error) {
			if current.Value != nil {
				return nil, versa.SkipWrite
			}
			return []byte(`1`), nil
		})
		return err
	},
	"DeleteAny": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		return repo.DeleteAny(ctx, key)
	},
	"InTx": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		return repo.InTx(ctx, postgres.Session{}, func(ctx context.Context, _ *postgres.Tx, repo versa.Repository) error {
			_, err := repo.Put(ctx, key, []byte(`1`))
			return err
		})
	},
	"import": func(ctx context.Context, repo *postgres.Repository, key versa.Key) error {
		line := fmt.Sprintf(`{"partition": %q, "id": %q, "value": 1}`, key.Partition, key.ID)
		_, err := transfer.Import(ctx, repo.Repository, strings.NewReader(line), transfer.ImportOptions{})
		return err
	},
}

func TestNothingSucceedsOnARowThatTheStandbyLacks(t *testing.T) {
	p := newPair(t)
	own, err := postgres.Open(t.Context(), p.appURL(), versa.WithRetry(brief))
	p.ok(err)
	defer own.Close()
	pool, err := pgxpool.New(t.Context(), p.appURL()+"&target_session_attrs=read-write&pool_max_conns=16")
	p.ok(err)
	defer pool.Close()
	borrowed, err := postgres.New(t.Context(), pool, postgres.Config{}, versa.WithRetry(brief))
	p.ok(err)
	repos := map[string]*postgres.Repository{"own pool": own, "caller's pool": borrowed}
	functions := []string{"pg_cancel_backend", "pg_terminate_backend"}
	each := func(ctx context.Context, function string, check func(key versa.Key, err error)) {
		var calls sync.WaitGroup
		for pool, repo := range repos {
			for name, call := range repeatables {
				key := versa.Key{Partition: pool + ", " + function, ID: name}
				for range 3 { // at once, so that some wait in line
					calls.Go(func() { check(key, call(ctx, repo, key)) })
				}
			}
		}
		calls.Wait()
	}
	patient := retry.WithPolicy(t.Context(), patience)
	for _, function := range functions {
		for pool := range repos {
			_, err := own.Create(patient, versa.Key{Partition: pool + ", " + function, ID: "DeleteAny"}, []byte(`1`))
			p.ok(err)
		}
	}
	fails := func(key versa.Key, err error) {
		if err == nil {
			t.Errorf("%v succeeded with the standby away", key)
		}
	}

	p.cutOffStandby()
	for _, function := range functions {
		stop := p.endWaits(function)
		each(t.Context(), function, fails)
		each(t.Context(), function, fails)
		err := own.WithConn(patient, postgres.Session{}, func(ctx context.Context, conn *postgres.Conn) error {
			_, err := conn.Exec(ctx, "SELECT FROM records FOR KEY SHARE SKIP LOCKED")
			return err
		})
		if !errors.Is(err, versa.ErrOutcomeUnknown) {
			t.Errorf("WithConn after %s: %v", function, err)
		}
		stop()
	}
	p.ok(p.primary.Restart(t.Context()))
	stop := p.endWaits(functions[0])
	each(t.Context(), functions[0], fails)
	stop()

	// With the standby back, the same repeats succeed, and what they rest on survives.
	primary, err := url.Parse(p.primary.URL)
	p.ok(err)
	p.exec(p.standby, "ALTER SYSTEM SET primary_conninfo = '"+primary.String()+"'", "SELECT pg_reload_conf()")
	for _, function := range functions {
		each(patient, function, func(key versa.Key, err error) {
			if err != nil {
				t.Errorf("%v with the standby back: %v", key, err)
			}
		})
	}
	p.failOver()
	found := 0
	for rec, err := range versa.All(patient, own, versa.Query{AllPartitions: true}) {
		if p.ok(err); strings.HasPrefix(rec.Key.ID, "Delete") {
			t.Errorf("%v is back", rec.Key)
		}
		found++
	}
	if want := len(repos) * len(functions) * (len(repeatables) - 1); found != want {
		t.Errorf("the standby has %d records, want %d", found, want)
	}
}

func TestLostRepliesAreSettledWhileTheStandbyIsThere(t *testing.T) {
	p := newPair(t)
	u, err := url.Parse(p.primary.URL)
	p.ok(err)
	u.User = url.UserPassword("app", "app")
	wire, err := proxy.Listen(u.String())
	p.ok(err)
	defer wire.Close()
	repo, err := postgres.Open(t.Context(), wire.URL(), versa.WithRetry(patience))
	p.ok(err)
	defer repo.Close()
	for _, action := range []proxy.Action{proxy.LoseReply, proxy.Duplicate} {
		for name, call := range repeatables {
			key := versa.Key{Partition: fmt.Sprint(action), ID: name}
			wire.SetRule(proxy.Once(proxy.Write, proxy.Fault{Action: action}))
			if err := errors.Join(call(t.Context(), repo, key), call(t.Context(), repo, key)); err != nil {
				t.Errorf("%v: %v", key, err)
			}
		}
	}
	// DeleteAny finds nothing to write, and an import settles by its own means.
	if settled, want := versa.StatsOf(repo).Settled, 2*(len(repeatables)-2); settled != int64(want) {
		t.Errorf("%d writes were settled, want %d", settled, want)
	}
}
