package postgres

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// A pool adds to pgxpool the policies that it lacks.
type pool struct {
	*pgxpool.Pool
	policy      driver.PoolPolicy
	logger      *slog.Logger
	serverless  bool
	borrowed    bool // the caller's own, which keeps its own ages and limits
	setUpByHook bool // its connections have settings that a reset would lose

	losses  atomic.Int64 // connections lost so far; each casts doubt on the others
	orphans orphans
	limit   *serverLimit

	stopTending func()
	tending     sync.WaitGroup
}

// A connection is one that has been taken from the pool.
type connection struct {
	*pgconn.PgConn
	*connectionState
	pooled *pgxpool.Conn
	pgx    *pgx.Conn
}

// A connectionState stays with its connection, and belongs to whoever holds that.
type connectionState struct {
	opened, used, answered sqlpolicy.Stamp
	lifetime               time.Duration
	lossesSeen             int64 // the pool's losses when it was last validated

	prepared preparedSet
	greeted  map[string]bool // by the stores of these ids
	direct   bool            // known not to go through a pooler
	tuned    bool            // the session has the settings in [tuning]
}

func (p *pool) stateOf(conn *pgconn.PgConn) *connectionState {
	const key = "github.com/versa-store/versa"
	state, ok := conn.CustomData()[key].(*connectionState)
	if !ok {
		now := sqlpolicy.Now()
		state = &connectionState{
			opened: now, used: now, answered: now,
			lifetime:   p.policy.Lifetime + rand.N(p.policy.LifetimeJitter+1),
			lossesSeen: p.losses.Load(),
			prepared:   preparedSet{}, greeted: map[string]bool{},
		}
		conn.CustomData()[key] = state
	}
	return state
}

func (p *pool) wrap(pooled *pgxpool.Conn) connection {
	conn := pooled.Conn().PgConn()
	return connection{conn, p.stateOf(conn), pooled, pooled.Conn()}
}

// acquire returns a connection that is believed to work, or a marked error.
func (p *pool) acquire(ctx context.Context) (connection, error) {
	for range p.policy.MaxOpen + 1 {
		pooled, err := p.wait(ctx)
		if err != nil {
			return connection{}, err
		}
		c := p.wrap(pooled)
		if p.vet(ctx, c) {
			return c, nil
		}
		p.discard(c)
	}
	return connection{}, retry.Mark(errors.New("no connection passed its validation"), retry.NotApplied)
}

func (p *pool) wait(ctx context.Context) (*pgxpool.Conn, error) {
	start := time.Now()
	ctx, cancel := sqlpolicy.LimitWait(ctx, p.policy.WaitTimeout)
	defer cancel()
	pooled, err := p.limit.acquire(ctx, p.Pool)
	switch {
	case err == nil:
		return pooled, nil
	case !errors.Is(ctx.Err(), context.DeadlineExceeded), isServerFull(err):
		return nil, classifyConnect(err)
	case int(p.Stat().AcquiredConns()) >= p.policy.MaxOpen:
		return nil, sqlpolicy.PoolExhausted(p.policy.MaxOpen, time.Since(start).Round(time.Millisecond))
	}
	return nil, retry.Mark(errors.New("the server did not accept a connection in time"), retry.NotApplied)
}

// vet reports whether a connection may be used. On a busy, healthy pool it sends nothing.
func (p *pool) vet(ctx context.Context, c connection) bool {
	inDoubt := c.lossesSeen != p.losses.Load()
	if !p.borrowed {
		// A new connection gets one use, however short the limits.
		if c.used != c.opened && p.isRetired(c) {
			return false
		}
		inDoubt = inDoubt || c.answered.Age() > p.policy.ValidateAfter
	}
	return (!inDoubt || p.validate(ctx, c)) && p.endOrphans(ctx, c)
}

func (p *pool) isRetired(c connection) bool {
	return c.opened.Age() > c.lifetime || c.used.Age() > p.policy.IdleTimeout
}

// fairChance is how long a ping must have had for its silence to count, when its caller gives up first.
const fairChance = 100 * time.Millisecond

// validate pings a connection. If it has died while idle the others probably
// have too, so they are all replaced and not tried in turn.
func (p *pool) validate(ctx context.Context, c connection) bool {
	losses, start := p.losses.Load(), time.Now()
	limited, cancel := context.WithTimeout(ctx, p.policy.ValidateTimeout)
	defer cancel()
	if err := c.Ping(limited); err != nil {
		if ctx.Err() == nil || time.Since(start) > fairChance {
			p.Reset()
		}
		return false
	}
	c.answered, c.lossesSeen = sqlpolicy.Now(), losses
	return true
}

// release takes a connection back after a request that ended with err.
func (p *pool) release(c connection, err error) {
	switch {
	case c.IsClosed():
		if !errors.Is(err, context.Canceled) {
			p.losses.Add(1)
		}
		p.discard(c)
	case codeOf(err) == readOnlyTransaction: // a former primary, which still answers pings
		p.Reset()
		p.discard(c)
	default:
		c.used = sqlpolicy.Now()
		c.answered = c.used
		c.pooled.Release()
		p.limit.noteRelease()
	}
}

// discard closes a connection and frees its place at once. pgxpool would keep
// the place for up to 15 s, waiting for a server that may be gone.
func (p *pool) discard(c connection) {
	ctx, cancel := context.WithTimeout(context.Background(), p.policy.ValidateTimeout)
	defer cancel()
	_ = c.Close(ctx)
	_ = c.Conn().Close()
	if p.serverless {
		// pgx cancels an abandoned statement from a goroutine of its own.
		select {
		case <-c.CleanupDone():
		case <-ctx.Done():
		}
	}
	if p.borrowed {
		c.pooled.Release() // so that its hooks run
	} else {
		c.pooled.Hijack()
	}
}

func (p *pool) idleCheckPeriod() time.Duration { return max(p.policy.IdleTimeout/8, time.Millisecond) }

func (p *pool) startTending() {
	ctx, cancel := context.WithCancel(context.Background())
	p.stopTending = cancel
	if p.policy.ValidateEvery == 0 {
		return
	}
	p.tending.Go(func() {
		ticker := time.NewTicker(min(p.idleCheckPeriod(), p.policy.ValidateEvery))
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.tend(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
}

// tend retires and validates idle connections. To pgxpool that counts as using them.
func (p *pool) tend(ctx context.Context) {
	var pings sync.WaitGroup
	defer pings.Wait()
	// The pool is a stack, so this keeps the spare ones at its bottom.
	for _, pooled := range slices.Backward(p.AcquireAllIdle(ctx)) {
		switch c := p.wrap(pooled); {
		case p.isRetired(c):
			p.discard(c)
		case c.answered.Age() < p.policy.ValidateEvery:
			pooled.Release()
		default:
			pings.Go(func() {
				if p.validate(ctx, c) {
					pooled.Release()
				} else {
					p.discard(c)
				}
			})
		}
	}
}

func (p *pool) stats() driver.PoolStats {
	stat := p.Stat()
	return driver.PoolStats{
		MaxOpen:  p.policy.MaxOpen,
		Open:     int(stat.AcquiredConns() + stat.IdleConns()),
		Idle:     int(stat.IdleConns()),
		Waits:    stat.EmptyAcquireCount(),
		WaitTime: stat.EmptyAcquireWaitTime(),
	}
}

func (p *pool) close() {
	if !p.borrowed {
		p.stopTending()
		p.tending.Wait()
		p.Close()
	}
}
