package mysql

import (
	"context"
	"crypto/rand"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/internal/testenv"
)

// A site is a fresh table on one server.
type site struct {
	*testing.T
	url, table string
	admin      *sql.DB // goes through no proxy
}

// together runs subtests at once. They mostly wait, and t.Parallel would allow only one for each core.
func together[K ~string](t *testing.T, names []K, test func(*testing.T, K)) {
	var running sync.WaitGroup
	for _, name := range names {
		running.Go(func() { t.Run(string(name), func(t *testing.T) { test(t, name) }) })
	}
	running.Wait()
}

var bothServers = []testenv.Kind{testenv.MySQL, testenv.MariaDB}

func onBoth(t *testing.T, test func(*site)) {
	t.Parallel()
	together(t, bothServers, func(t *testing.T, kind testenv.Kind) { test(newSite(t, testenv.URL(t, kind))) })
}

func newName() string { return "t_" + strings.ToLower(rand.Text()[:16]) }

func newSite(t *testing.T, serverURL string) *site {
	s := &site{T: t, url: serverURL, table: newName()}
	s.url = s.with("table=" + s.table)
	s.admin = s.openDB(s.url, "")
	t.Cleanup(func() { s.exec("DROP TABLE IF EXISTS " + s.table) })
	s.ok(s.open(s.url, versa.WithCreate()).Close())
	return s
}

// with returns the site's URL with some parameters set.
func (s *site) with(params string) string {
	u := must(url.Parse(s.url))
	query := u.Query()
	for name, values := range must(url.ParseQuery(params)) {
		query[name] = values
	}
	u.RawQuery = query.Encode()
	return u.String()
}

func (s *site) open(url string, opts ...versa.Option) *Repository {
	s.Helper()
	r, err := Open(s.Context(), url, opts...)
	s.ok(err)
	s.Cleanup(func() { _ = r.Close() })
	return r
}

func (s *site) connector(versaURL, params string) sqldriver.Connector {
	u := must(url.Parse(versaURL))
	password, _ := u.User.Password()
	config := must(gomysql.ParseDSN(fmt.Sprintf("%s:%s@tcp(%s)%s?%s", u.User.Username(), password, u.Host, u.Path, params)))
	config.Logger = new(gomysql.NopLogger)
	return must(gomysql.NewConnector(config))
}

func (s *site) openDB(versaURL, params string) *sql.DB {
	db := sql.OpenDB(s.connector(versaURL, params))
	s.Cleanup(func() { _ = db.Close() })
	return db
}

func (s *site) borrow(db *sql.DB, opts ...versa.Option) *Repository {
	r, err := New(s.Context(), db, Config{Table: s.table}, opts...)
	s.ok(err)
	s.Cleanup(func() { _ = r.Close() })
	return r
}

func (s *site) proxy() *proxy.Proxy {
	p, err := proxy.Listen(s.url)
	s.ok(err)
	s.Cleanup(func() { _ = p.Close() })
	return p
}

func (s *site) exec(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		_, err := s.admin.ExecContext(context.Background(), statement)
		s.ok(err)
	}
}

func (s *site) number(query string) (n int) {
	s.Helper()
	s.ok(s.admin.QueryRowContext(s.Context(), query).Scan(&n))
	return n
}

// newTable creates a table of the caller's own.
func (s *site) newTable(columns string) string {
	name := newName()
	s.exec("CREATE TABLE " + name + " (" + columns + ")")
	s.Cleanup(func() { s.exec("DROP TABLE " + name) })
	return name
}

// newUser returns a user with rights on the table alone, and the URL for it.
func (s *site) newUser(rights string) (name, userURL string) {
	name = newName()
	s.exec("CREATE USER "+name+" IDENTIFIED BY 'first-secret'", "GRANT "+rights+" ON "+s.table+" TO "+name)
	s.Cleanup(func() { s.exec("DROP USER " + name) })
	u := must(url.Parse(s.url))
	u.User = url.UserPassword(name, "first-secret")
	return name, u.String()
}

// lockRow holds a row's lock until the test ends.
func (s *site) lockRow(id string) {
	tx := must(s.admin.BeginTx(context.Background(), nil))
	s.Cleanup(func() { _ = tx.Rollback() })
	_, err := tx.Exec("SELECT 1 FROM "+s.table+" WHERE namespace = '' AND `partition` = 'p' AND kind = 0 AND id = ? FOR UPDATE", id)
	s.ok(err)
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) want(got, want int, what string) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %d, want %d", what, got, want)
	}
}

func (s *site) wantErr(err, kind error, text string) {
	s.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) || !strings.Contains(err.Error(), text) {
		s.Errorf("got %v; want %v, saying %q", err, kind, text)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func key(id any) versa.Key { return versa.Key{Partition: "p", ID: fmt.Sprint(id)} }

func increment(ctx context.Context, r versa.Repository, key versa.Key) error {
	return errOf(r.Update(ctx, key, func(rec versa.Record) ([]byte, error) {
		n, _ := strconv.Atoi(string(rec.Value))
		return []byte(strconv.Itoa(n + 1)), nil
	}))
}

func (s *site) counter(r versa.Repository, key versa.Key) int {
	s.Helper()
	rec, err := r.Get(s.Context(), key)
	s.ok(err)
	return must(strconv.Atoi(string(rec.Value)))
}

// warm leaves n idle connections in the pool.
func (s *site) warm(r *Repository, n int) {
	for range n {
		l, err := r.store.pool.acquire(s.Context(), forVersa)
		s.ok(err)
		defer l.release()
	}
}
