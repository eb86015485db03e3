package mysql

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

// A pool is a sql.DB, which limits the connections and has calls wait for one.
//
// Versa's own holds [lazyConn]s, which [sqlpolicy.Health] checks one by one. The caller's
// holds connections of which Versa can keep no record, so after a failure all the idle ones are checked.
type pool struct {
	db     *sql.DB
	policy driver.PoolPolicy
	limit  *sqlpolicy.ServerLimit

	// Only Versa's own pool has these.
	connector      *connector
	stopIdleChecks func()

	// Only the caller's pool uses these.
	quirks              atomic.Pointer[quirks] // nil until a connection has been asked
	pingIdle, closeIdle atomic.Bool            // what the next call must do first
}

func newPool(db *sql.DB, policy driver.PoolPolicy) *pool {
	return &pool{db: db, policy: policy, limit: sqlpolicy.NewServerLimit(isServerFull, func() (open, idle int) {
		stats := db.Stats()
		return stats.OpenConnections, stats.Idle
	})}
}

// openPool does not connect: the first call does.
func openPool(c *connector, policy driver.PoolPolicy) *pool {
	c.health = &sqlpolicy.Health{Policy: policy, ReplaceAll: func() { c.generation.Add(1) }}
	p := newPool(sqlstore.OpenDB(c, policy.MaxOpen, policy.IdleTimeout), policy)
	p.connector, p.stopIdleChecks = c, c.health.CheckIdle(p.idleToCheck)
	return p
}

func (p *pool) borrowed() bool { return p.connector == nil }

// A purpose is whose statements a connection is to run.
type purpose int

const (
	forVersa   purpose = iota
	forSession         // the caller's SQL, after which the connection must be discarded
)

// acquire returns a connection that is believed to work, or an error that is marked as not applied.
func (p *pool) acquire(ctx context.Context, use purpose) (c *connection, err error) {
	err = p.limit.Acquire(ctx, p.policy.WaitTimeout, func() error {
		c, err = p.take(ctx, use)
		return err
	})
	return c, err
}

func (p *pool) take(ctx context.Context, use purpose) (*connection, error) {
	if p.borrowed() {
		p.dropIdle(ctx)
	}
	conn, err := sqlstore.Borrow(ctx, p.db, p.policy.WaitTimeout)
	if err != nil {
		return nil, err
	}
	c := &connection{conn: conn, pool: p}
	if !p.borrowed() {
		err = conn.Raw(func(raw any) error {
			c.traits, err = raw.(*lazyConn).prepare(ctx, use)
			return err
		})
	} else if use == forVersa {
		c.quirks, err = p.quirksOf(ctx, c)
	}
	if err != nil {
		c.release()
		return nil, retry.Unapplied(err)
	}
	return c, nil
}

// quirksOf asks only one connection, since all those of the caller's pool must have the same settings.
func (p *pool) quirksOf(ctx context.Context, c *connection) (quirks, error) {
	if known := p.quirks.Load(); known != nil {
		return *known, nil
	}
	found, err := findQuirks(ctx, c)
	if err == nil {
		p.quirks.Store(&found)
	}
	return found, err
}

// noteError acts on what an error says of the other connections, and reports whether its own must be closed.
func (p *pool) noteError(err error) (broken bool) {
	readOnly := isReadOnly(err) // a former primary, which may still answer pings
	switch {
	case !readOnly && !isLost(err):
		return false
	case p.borrowed() && readOnly:
		p.closeIdle.Store(true)
	case p.borrowed():
		p.pingIdle.Store(true)
	case readOnly:
		p.connector.health.ReplaceAll()
	default:
		p.connector.health.ConnectionLost()
	}
	return true
}

// takeIdle returns the idle connections, the most recently used first.
// If a call takes the last one just before it does, it waits for another until ctx ends.
func (p *pool) takeIdle(ctx context.Context) (idle []*sql.Conn) {
	for n := p.db.Stats().Idle; n > 0 && p.db.Stats().Idle > 0; n-- {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			break
		}
		idle = append(idle, conn)
	}
	return idle
}

// dropIdle closes the idle connections of the caller's pool that [pool.noteError] has ruled out,
// or that fail a ping. It pings them at the same time, so that together they cost one timeout.
func (p *pool) dropIdle(ctx context.Context) {
	all := p.closeIdle.Swap(false)
	if !p.pingIdle.Swap(false) && !all {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, p.policy.ValidateTimeout)
	defer cancel()
	var pings sync.WaitGroup
	for _, conn := range p.takeIdle(ctx) {
		pings.Go(func() {
			if all || conn.PingContext(ctx) != nil {
				sqlstore.Discard(conn)
			}
			_ = conn.Close()
		})
	}
	pings.Wait()
}

// idleToCheck takes the idle connections of Versa's own pool, and discards those that are no longer connected.
func (p *pool) idleToCheck(ctx context.Context) (idle []sqlpolicy.IdleConn) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond) // calls may be waiting for those that it has taken
	defer cancel()
	for _, conn := range p.takeIdle(ctx) {
		c := sqlpolicy.IdleConn{Ping: conn.PingContext, Release: func() { _ = conn.Close() }, Discard: func() { sqlstore.Discard(conn) }}
		_ = conn.Raw(func(raw any) error {
			c.State = raw.(*lazyConn).health
			return nil
		})
		if c.State == nil {
			c.Discard()
		} else {
			idle = append(idle, c)
		}
	}
	return idle
}

// killHolder ends the server's session that holds a named lock. Versa's own pool may be
// full of calls that wait for that session's rows, so it connects outside the pool.
func (p *pool) killHolder(ctx context.Context, lock string) {
	kill := "KILL CONNECTION IS_USED_LOCK('" + lock + "')"
	if p.borrowed() {
		if c, err := p.take(ctx, forSession); err == nil {
			_ = sqlstore.Exec(ctx, c, kill)
			c.release()
		}
	} else if conn, _, err := p.connector.dial(ctx, forSession); err == nil {
		_, _ = conn.ExecContext(ctx, kill, nil)
		_ = conn.Close()
	}
}

func (s *store) PoolStats() driver.PoolStats { return sqlstore.Stats(s.pool.db) }

func (s *store) Close() error {
	if s.pool.borrowed() {
		return nil
	}
	s.pool.stopIdleChecks()
	return s.pool.db.Close()
}
