package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/postgres"
	"github.com/versa-store/versa/conformance/launch"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/internal/testenv"
)

var key = versa.Key{Partition: "p", ID: "k"}

// A rig is a schema and a role of one test's own. Its URLs log in as that role,
// which has no special rights, and keep their table in that schema.
type rig struct {
	*testing.T
	name     string // of the schema and the role
	server   string // the administrator's URL
	url      string
	password string // the role's
	admin    *pgx.Conn
	mu       sync.Mutex // guards admin
}

func newRig(t *testing.T) *rig {
	server := testenv.URL(t, testenv.Postgres)
	t.Parallel()
	return newRigOn(t, server)
}

func newRigOn(t *testing.T, server string) *rig {
	r := &rig{T: t, name: "versa_test_" + strings.ToLower(rand.Text()[:10]), server: server}
	admin, err := pgx.Connect(t.Context(), server)
	r.ok(err)
	r.admin = admin
	r.password = rand.Text()
	// Under the race detector, hashing passwords would take most of the tests' time.
	r.exec("SELECT set_config(name, '16', false) FROM pg_settings WHERE name = 'scram_iterations'")
	r.exec(`CREATE ROLE {name} LOGIN PASSWORD '` + r.password + `'; CREATE SCHEMA AUTHORIZATION {name};
		ALTER ROLE {name} SET search_path = {name}; SET search_path = {name}`)
	t.Cleanup(func() {
		r.killConnections()
		r.exec("DROP SCHEMA {name} CASCADE; DROP OWNED BY {name}; DROP ROLE {name}")
		admin.Close(context.Background())
	})
	r.url = edit(server, func(u *url.URL) { u.User = url.UserPassword(r.name, r.password) })
	return r
}

func edit(rawURL string, change func(*url.URL)) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		panic("the test's URL is malformed")
	}
	change(u)
	return u.String()
}

// with adds parameters to a URL.
func with(rawURL, params string) string {
	return edit(rawURL, func(u *url.URL) { u.RawQuery = strings.Trim(u.RawQuery+"&"+params, "&") })
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// fails wants an error of a kind, if that is not nil, whose message has some words.
func (r *rig) fails(err, kind error, words string) {
	r.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) || !strings.Contains(err.Error(), words) {
		r.Fatalf("got error %v, want %v with %q", err, kind, words)
	}
}

func want[T comparable](r *rig, what string, got, wanted T) {
	r.Helper()
	if got != wanted {
		r.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) expand(sql string) string { return strings.ReplaceAll(sql, "{name}", r.name) }

// exec runs SQL as the administrator.
func (r *rig) exec(sql string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ok(errOf(r.admin.Exec(context.Background(), r.expand(sql))))
}

// count runs a query for one number as the administrator.
func (r *rig) count(sql string) (n int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ok(r.admin.QueryRow(context.Background(), r.expand(sql)).Scan(&n))
	return n
}

func (r *rig) connections() int {
	return r.count("SELECT count(*) FROM pg_stat_activity WHERE usename = '{name}'")
}

func (r *rig) killConnections() {
	r.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'")
	r.eventually("the connections end", func() bool { return r.connections() == 0 })
}

func (r *rig) eventually(what string, reached func() bool) {
	r.Helper()
	for deadline := time.Now().Add(20 * time.Second); !reached(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting until %s", what)
		}
	}
}

// open opens the rig's table, creating it.
func (r *rig) open(params string, opts ...versa.Option) *postgres.Repository {
	r.Helper()
	return r.openURL(with(r.url, params), append(opts, versa.WithCreate())...)
}

func (r *rig) openURL(url string, opts ...versa.Option) *postgres.Repository {
	r.Helper()
	repo, err := postgres.Open(r.Context(), url, opts...)
	r.ok(err)
	r.Cleanup(func() { repo.Close() })
	return repo
}

// proxied is open, through a proxy.
func (r *rig) proxied(params string, opts ...versa.Option) (*postgres.Repository, *proxy.Proxy) {
	p, err := proxy.Listen(with(r.url, params))
	r.ok(err)
	r.Cleanup(func() { p.Close() })
	return r.openURL(p.URL(), append(opts, versa.WithCreate())...), p
}

// bounce puts PgBouncer between the rig's URL and the server.
func (r *rig) bounce(serverConnections string) {
	testenv.NeedsPrivateServers(r.T)
	bouncer, err := launch.PgBouncer(r.Context(), r.server, launch.Setting("default_pool_size", serverConnections))
	r.ok(err)
	r.Cleanup(func() { bouncer.Close() })
	edit(r.url, func(direct *url.URL) { r.url = edit(bouncer.URL, func(u *url.URL) { u.User = direct.User }) })
}

// fill has a pool open n connections.
func (r *rig) fill(repo *postgres.Repository, n int) {
	if n > 0 {
		r.ok(repo.WithConn(r.Context(), postgres.Session{}, func(context.Context, *postgres.Conn) error {
			r.fill(repo, n-1)
			return nil
		}))
	}
}

func (r *rig) put(repo versa.Repository, value string) {
	r.Helper()
	r.ok(errOf(repo.Put(r.Context(), key, []byte(value))))
}

func (r *rig) wantValue(repo versa.Repository, value string) {
	r.Helper()
	rec, err := repo.Get(r.Context(), key)
	r.ok(err)
	want(r, "the value", string(rec.Value), value)
}

// together runs fn n times at once.
func (r *rig) together(n int, fn func(i int) error) {
	r.Helper()
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = fn(i) })
	}
	wg.Wait()
	r.ok(errors.Join(errs...))
}

// A querier is a Tx or a Conn.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func text(ctx context.Context, q querier, sql string) (s string, err error) {
	err = q.QueryRow(ctx, sql).Scan(&s)
	return s, err
}

// ask runs a query for one string in a session.
func (r *rig) ask(repo *postgres.Repository, session postgres.Session, sql string) (answer string) {
	r.Helper()
	r.ok(repo.WithConn(r.Context(), session, func(ctx context.Context, conn *postgres.Conn) (err error) {
		answer, err = text(ctx, conn, r.expand(sql))
		return err
	}))
	return answer
}
