package mysql

import (
	"context"
	sqldriver "database/sql/driver"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
)

// A slot is one place in the pool. A connection that fails its test is replaced
// within its slot, so a borrower never goes from one dead connection to the next.
type slot struct {
	sqlstore.DriverConn // nil while the slot is empty
	traits
	pool    *ownPool
	emptied atomic.Bool // by a test while it was idle

	mu                      sync.Mutex // held while the connection is tested or replaced
	lent                    bool
	opened, used, heard     sqlpolicy.Stamp // heard: its last use or ping
	lifetime                time.Duration
	suspicions, retirements int64 // the pool's, as of its last test
}

// fill leaves a working connection in the slot.
func (s *slot) fill(ctx context.Context) error {
	if s.DriverConn != nil && s.isFit(ctx, s.pool.policy.ValidateAfter) {
		return nil
	}
	return s.redial(ctx, false)
}

// fillForSession gives the caller's SQL a connection with the server's own
// defaults, on which one string cannot hold two statements.
func (s *slot) fillForSession(ctx context.Context) error { return s.redial(ctx, true) }

func (s *slot) redial(ctx context.Context, forSession bool) (err error) {
	s.empty()
	s.emptied.Store(false)
	s.suspicions, s.retirements = s.pool.suspicions.Load(), s.pool.retirements.Load()
	s.opened = sqlpolicy.Now()
	s.lifetime = s.pool.policy.Lifetime + rand.N(s.pool.policy.LifetimeJitter+1)
	if forSession {
		s.DriverConn, _, err = s.pool.dialer.dial(ctx, false)
	} else {
		s.DriverConn, s.traits, err = s.pool.dialer.dialOwn(ctx)
	}
	return err
}

// isFit pings only a connection that is under suspicion, or has been silent for quiet.
func (s *slot) isFit(ctx context.Context, quiet time.Duration) bool {
	p := s.pool
	if s.retirements != p.retirements.Load() || s.opened.Age() >= s.lifetime || s.used.Age() >= p.policy.IdleTimeout {
		return false
	}
	if s.DriverConn.ResetSession(ctx) != nil { // a look at the socket, with no round trip
		p.suspect()
		return false
	}
	suspicions := p.suspicions.Load()
	if s.suspicions == suspicions && s.heard.Age() < quiet {
		return true
	}
	s.suspicions = suspicions
	return s.ping(ctx)
}

// ping takes one silent connection to mean that all are, since each would cost
// the whole timeout. Likewise for one whose server is no longer the primary.
func (s *slot) ping(ctx context.Context) bool {
	limited, cancel := context.WithTimeout(ctx, s.pool.policy.ValidateTimeout)
	defer cancel()
	_, err := s.ExecContext(limited, ping, nil)
	if err != nil && ctx.Err() == nil {
		s.pool.retirements.CompareAndSwap(s.retirements, s.retirements+1)
	}
	s.heard = sqlpolicy.Now()
	return err == nil && s.DriverConn.IsValid()
}

func (s *slot) validateIdle(ctx context.Context) {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if !s.lent && s.DriverConn != nil && !s.isFit(ctx, s.pool.policy.ValidateEvery/2) {
		s.empty()
		s.emptied.Store(true)
	}
}

func (s *slot) empty() {
	if s.DriverConn != nil {
		_ = s.DriverConn.Close()
	}
	s.DriverConn, s.traits = nil, traits{}
}

// ResetSession leaves the testing to fill.
func (s *slot) ResetSession(context.Context) error { return nil }

// IsValid is how database/sql takes the slot back.
func (s *slot) IsValid() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lent, s.used = false, sqlpolicy.Now()
	s.heard = s.used
	return s.DriverConn != nil && s.DriverConn.IsValid()
}

// CheckNamedValue lets the caller's SQL pass what the driver accepts. Versa's own arguments need no check.
func (s *slot) CheckNamedValue(arg *sqldriver.NamedValue) error {
	if s.socket != nil {
		return nil
	}
	return s.DriverConn.(sqldriver.NamedValueChecker).CheckNamedValue(arg)
}

func (s *slot) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pool.slots.Delete(s)
	s.empty()
	return nil
}
