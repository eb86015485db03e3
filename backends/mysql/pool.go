package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"sync"
	"sync/atomic"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

// An ownPool leaves to database/sql the limit on connections, the wait for one
// and the closing of idle ones. What that hands out is a [slot].
type ownPool struct {
	db       *sql.DB
	dialer   *dialer
	policy   driver.PoolPolicy
	slots    sync.Map // *slot → nil
	stopIdle func()

	// Each rises when all connections so far are to be tested, or closed.
	suspicions, retirements atomic.Int64
}

func newOwnPool(d *dialer, policy driver.PoolPolicy) *ownPool {
	p := &ownPool{dialer: d, policy: policy, stopIdle: func() {}}
	p.db = sqlstore.OpenDB(p, policy.MaxOpen, policy.IdleTimeout)
	if policy.ValidateEvery > 0 {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { p.validateIdle(ctx) })
		p.stopIdle = func() { cancel(); running.Wait() }
	}
	return p
}

// Connect makes an empty slot. Its borrower dials, under its own context.
func (p *ownPool) Connect(context.Context) (sqldriver.Conn, error) {
	s := &slot{pool: p}
	p.slots.Store(s, nil)
	return s, nil
}

func (p *ownPool) Driver() sqldriver.Driver { return gomysql.MySQLDriver{} }

func (p *ownPool) borrow(ctx context.Context) (*lease, error) { return p.lend(ctx, (*slot).fill) }

func (p *ownPool) borrowForSession(ctx context.Context) (*lease, error) {
	return p.lend(ctx, (*slot).fillForSession)
}

func (p *ownPool) lend(ctx context.Context, fill func(*slot, context.Context) error) (*lease, error) {
	conn, err := sqlstore.Borrow(ctx, p.db, p.policy.WaitTimeout)
	if err != nil {
		return nil, err
	}
	l := &lease{conn: conn}
	err = conn.Raw(func(raw any) error {
		s := raw.(*slot)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lent = true
		err := fill(s, ctx)
		l.traits = s.traits
		return err
	})
	if err != nil {
		_ = conn.Close()
		return nil, retry.Unapplied(err)
	}
	return l, nil
}

// killHolder dials past the pool, in place of the connection that it is to end.
func (p *ownPool) killHolder(ctx context.Context, lock string) {
	if conn, _, err := p.dialer.dial(ctx, false); err == nil {
		_, _ = conn.ExecContext(ctx, killStatement(lock), nil)
		_ = conn.Close()
	}
}

func (p *ownPool) validateIdle(ctx context.Context) {
	ticker := time.NewTicker(p.policy.ValidateEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			for s := range p.slots.Range {
				s.(*slot).validateIdle(ctx)
			}
		}
	}
}

func (p *ownPool) suspect() { p.suspicions.Add(1) }
func (p *ownPool) retire()  { p.retirements.Add(1) }

func (p *ownPool) stats() driver.PoolStats {
	stats := sqlstore.Stats(p.db)
	for s := range p.slots.Range {
		if s.(*slot).emptied.Load() {
			stats.Open, stats.Idle = max(0, stats.Open-1), max(0, stats.Idle-1)
		}
	}
	return stats
}

func (p *ownPool) close() error {
	p.stopIdle()
	return p.db.Close()
}
