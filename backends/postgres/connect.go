package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// libpqParams are the URL parameters that go to pgx as they are.
var libpqParams = []string{
	"host", "port", "dbname", "user", "password", "passfile", "service", "servicefile",
	"sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslsni", "sslnegotiation",
	"channel_binding", "require_auth", "connect_timeout", "target_session_attrs",
	"application_name", "options", "search_path",
}

const defaultConnectTimeout = 5 * time.Second

// openPool does not connect: the first call does.
func openPool(ctx context.Context, config driver.Config) (*pool, error) {
	poolConfig, err := parseConfig(config)
	if err != nil {
		return nil, err
	}
	p := newPool(sqlpolicy.Pool(config.Pool, config.Serverless), config.Logger, false)
	p.serverless = config.Serverless
	p.configure(poolConfig)
	if config.Password != nil {
		poolConfig.BeforeConnect = func(ctx context.Context, c *pgx.ConnConfig) (err error) {
			if c.Password, err = config.Password(ctx); err != nil {
				return fmt.Errorf("the password callback failed: %w", err)
			}
			return nil
		}
	}
	if p.Pool, err = pgxpool.NewWithConfig(ctx, poolConfig); err != nil {
		return nil, err
	}
	p.stopIdleChecks = p.health.CheckIdle(p.takeIdle)
	return p, nil
}

func borrowPool(borrowed *pgxpool.Pool, holdLimit time.Duration) *pool {
	config := borrowed.Config()
	p := newPool(sqlpolicy.Pool(driver.PoolPolicy{MaxOpen: int(config.MaxConns), HoldLimit: holdLimit}, false), slog.Default(), true)
	p.Pool = borrowed
	p.setUpByHook = config.AfterConnect != nil || config.ConnConfig.AfterConnect != nil
	return p
}

func parseConfig(config driver.Config) (*pgxpool.Config, error) {
	if config.URL.Opaque != "" {
		return nil, errors.New("write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with both slashes")
	}
	query := url.Values{}
	if strings.Contains(config.URL.Host+config.Params["host"], ",") {
		query.Set("target_session_attrs", "read-write") // of several hosts, the primary
	}
	for _, name := range libpqParams {
		if value, ok := config.Params[name]; ok {
			query.Set(name, value)
		}
	}
	parsed, err := parseURL(*config.URL, query)
	if err != nil || !hasRemoteHost(&parsed.ConnConfig.Config) || choosesSSLMode(config.Params) {
		return parsed, err
	}
	query.Set("sslmode", "verify-full")
	return parseURL(*config.URL, query)
}

func parseURL(u url.URL, query url.Values) (*pgxpool.Config, error) {
	u.Path = cmp.Or(u.Path, "/")
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // to libpq a + is no space
	parsed, err := pgxpool.ParseConfig(u.String())
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = "the URL"
	}
	return parsed, err
}

// configure leaves to pgxpool the size and the closing of idle connections.
// Lifetimes and pings are left to [sqlpolicy.Health], whose clock runs while a process is frozen.
func (p *pool) configure(config *pgxpool.Config) {
	config.MaxConns = int32(min(p.policy.MaxOpen, math.MaxInt32))
	config.MaxConnLifetime = 0
	config.MaxConnIdleTime = p.policy.IdleTimeout
	config.HealthCheckPeriod = max(p.policy.IdleTimeout/8, time.Millisecond)
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		p.stateOf(conn.PgConn()) // its age counts from now
		return nil
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, defaultConnectTimeout)
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8" // spares each request [connection.encodingSteps]
	// In this mode the caller's own SQL takes one round trip, and leaves no named statement for a pooler to lose.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
}
