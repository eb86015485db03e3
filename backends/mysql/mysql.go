// Package mysql keeps a repository in one InnoDB table of MySQL 8 or MariaDB
// 10.11 and later, through go-sql-driver/mysql. Importing it registers the scheme mysql:
//
//	mysql://user:password@host:3306/db?table=records
//
// Besides the parameters of every Versa URL, it takes:
//
//	table        NAME or DATABASE.NAME; "records" by default
//	tls          true verifies the server; skip-verify only encrypts; preferred
//	             encrypts if the server can; false never does. The default is
//	             true, or false for a loopback address or a socket.
//	ca_file      the PEM certificates to trust, in place of the system's
//	server_name  the host in the server's certificate, if it is not the URL's
//	cert_file    the client's PEM certificate, and key_file its key
//	socket       the path of a Unix socket, in place of the host
//	prepare      false sends no prepared statements, for proxies that dislike them
//
// It also takes the parameters of go-sql-driver, the mysql client and Prisma, such as ssl-mode, so that
// a provider's URL can be pasted. So can the driver's "user:password@tcp(host:3306)/db".
//
// # Your own SQL
//
// [Open] and [New] return a [Repository], which can also run your statements:
// [Repository.InTx] in one transaction with Versa's writes, applied exactly once,
// and [Repository.WithConn] on one connection. The driver cannot reset a
// session, so either way the connection is closed afterwards.
//
// The manual has more in docs/mysql.md and docs/connections.md.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/facade"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
)

func init() {
	facade.Register(func(r *Repository) any { return r.Repository })
	driver.Register("mysql", driver.Backend{Params: params, Aliases: aliases, Open: openStore})
}

// A Repository is a [versa.Repository] that can also run the caller's own SQL.
type Repository struct {
	versa.Repository
	store *store
}

// Open is [versa.Open] for a MySQL or MariaDB URL.
func Open(ctx context.Context, url string, opts ...versa.Option) (*Repository, error) {
	r, s, err := sqlstore.Open[*store](ctx, "mysql", url, opts)
	if err != nil {
		return nil, err
	}
	return &Repository{r, s}, nil
}

// A Config is what a URL would say, for [New].
type Config struct {
	Table     string        // NAME or DATABASE.NAME; "records" by default
	HoldLimit time.Duration // as pool_hold_limit
}

// New returns a repository over the caller's own pool of go-sql-driver/mysql
// connections, whatever its DSN. It neither closes nor reconfigures the pool,
// whose own limits apply, not [versa.WithPool].
//
// The pool's driver gets each call's context, so calls share no request unless
// [versa.WithMerging] allows it.
func New(ctx context.Context, db *sql.DB, config Config, opts ...versa.Option) (*Repository, error) {
	table, policy, err := sqlstore.Borrowing(db, config.Table, config.HoldLimit)
	if err != nil {
		return nil, sqlstore.InvalidOpen(err)
	}
	s := newStore(table, slog.Default())
	s.pool = newPool(db, policy)
	s.unprepared.Store(true)
	r, err := versa.New(ctx, s, opts...)
	if err != nil {
		return nil, err
	}
	return &Repository{r, s}, nil
}

// Namespace is [versa.Namespace], keeping the type.
func (r *Repository) Namespace(name string) *Repository {
	return &Repository{versa.Namespace(r.Repository, name), r.store}
}

func openStore(_ context.Context, config driver.Config) (driver.Store, error) {
	table, err := sqlstore.TableOf("MySQL", config.Params)
	if err != nil {
		return nil, err
	}
	prepare, err := strconv.ParseBool(cmp.Or(config.Params["prepare"], "true"))
	if err != nil {
		return nil, errors.New("the URL parameter prepare must be true or false")
	}
	target, err := parseURL(config.URL, config.Params)
	if err != nil {
		return nil, err
	}
	names, err := sessionNamesOf(config.Params)
	if err != nil {
		return nil, err
	}
	s := newStore(table, config.Logger)
	c := &connector{config: target, password: config.Password, frequent: slices.Concat(s.table.Frequent(), s.inserts, s.compact), sessionNames: names}
	s.pool = openPool(c, sqlpolicy.Pool(config.Pool, config.Serverless))
	s.unprepared.Store(!prepare)
	return s, nil
}
