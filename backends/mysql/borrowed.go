package mysql

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

// A borrowedPool is the caller's. Nothing is assumed of its settings, but that all its connections share them.
type borrowedPool struct {
	db                 *sql.DB
	policy             driver.PoolPolicy
	quirks             atomic.Pointer[quirks] // nil until a connection has been asked
	suspected, retired atomic.Bool
}

func (p *borrowedPool) borrow(ctx context.Context) (*lease, error) {
	l, err := p.borrowForSession(ctx)
	if err != nil {
		return nil, err
	}
	if p.quirks.Load() == nil {
		found, err := findQuirks(ctx, l)
		if err != nil {
			l.release()
			return nil, retry.Mark(err, retry.NotApplied)
		}
		p.quirks.Store(&found)
	}
	l.quirks = *p.quirks.Load()
	return l, nil
}

func (p *borrowedPool) borrowForSession(ctx context.Context) (*lease, error) {
	if retired := p.retired.Swap(false); p.suspected.Swap(false) || retired {
		p.weed(ctx, retired)
	}
	conn, err := sqlstore.Borrow(ctx, p.db, p.policy.WaitTimeout)
	if err != nil {
		return nil, err
	}
	return &lease{conn: conn}, nil
}

// weed pings all idle connections at once, which drops the dead ones within one
// timeout. With all set, it drops the living too.
func (p *borrowedPool) weed(ctx context.Context, all bool) {
	ctx, cancel := context.WithTimeout(ctx, p.policy.ValidateTimeout)
	defer cancel()
	var pings sync.WaitGroup
	for n := p.db.Stats().Idle; n > 0 && p.db.Stats().Idle > 0; n-- {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			break
		}
		defer conn.Close() // only at the end, or the same one would come again
		pings.Go(func() {
			if all || conn.PingContext(ctx) != nil {
				sqlstore.Discard(conn)
			}
		})
	}
	pings.Wait()
}

func (p *borrowedPool) killHolder(ctx context.Context, lock string) {
	if l, err := p.borrowForSession(ctx); err == nil {
		_ = sqlstore.Exec(ctx, l, killStatement(lock))
		l.release()
	}
}

func (p *borrowedPool) suspect()                { p.suspected.Store(true) }
func (p *borrowedPool) retire()                 { p.retired.Store(true) }
func (p *borrowedPool) stats() driver.PoolStats { return sqlstore.Stats(p.db) }
func (p *borrowedPool) close() error            { return nil }
