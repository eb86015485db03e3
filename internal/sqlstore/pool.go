package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// OpenDB returns a pool of up to maxOpen connections, which closes one only after idleTimeout.
func OpenDB(connector sqldriver.Connector, maxOpen int, idleTimeout time.Duration) *sql.DB {
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(maxOpen)
	db.SetMaxIdleConns(maxOpen)
	db.SetConnMaxIdleTime(idleTimeout)
	return db
}

// Borrow takes a connection, waiting about limit at most. Its error is marked as not applied.
// Statements must go through a sql.Conn, because a sql.DB would send them again by itself.
func Borrow(ctx context.Context, db *sql.DB, limit time.Duration) (*sql.Conn, error) {
	start := time.Now()
	ctx, cancel := sqlpolicy.LimitWait(ctx, limit)
	defer cancel()
	conn, err := db.Conn(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		if stats := db.Stats(); stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections {
			return nil, sqlpolicy.PoolExhausted(stats.MaxOpenConnections, time.Since(start))
		}
	}
	return conn, retry.Mark(err, retry.NotApplied)
}

// Discard closes a connection, where Close would give it back to its pool.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}

// Stats adds up the statistics of pools.
func Stats(pools ...*sql.DB) (sum driver.PoolStats) {
	for _, db := range pools {
		stats := db.Stats()
		sum.MaxOpen += stats.MaxOpenConnections
		sum.Open += stats.OpenConnections
		sum.Idle += stats.Idle
		sum.Waits += stats.WaitCount
		sum.WaitTime += stats.WaitDuration
	}
	return sum
}
