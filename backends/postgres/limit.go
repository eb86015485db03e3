package postgres

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// redialAfter is how long a pool does without a new connection once the server has refused one.
	redialAfter = time.Second
	// idlePoll finds the connections that others give back to a caller's own pool.
	idlePoll = 5 * time.Millisecond
)

// A serverLimit keeps a pool to the connections that it has while the server
// allows no more. pgxpool cannot be resized, and would dial for every call that
// finds none idle.
type serverLimit struct {
	refusal  atomic.Pointer[refusal] // nil while the server is not known to be full
	turn     chan struct{}           // held by the call that gets the next idle connection
	released chan struct{}
}

type refusal struct {
	err  error
	at   time.Time
	open int32 // how many connections the pool had then
}

func openIn(pool *pgxpool.Pool) int32 {
	stat := pool.Stat()
	return stat.AcquiredConns() + stat.IdleConns()
}

func newServerLimit() *serverLimit {
	return &serverLimit{turn: make(chan struct{}, 1), released: make(chan struct{}, 1)}
}

// isServerFull reports the limit of the server, the database, the role or PgBouncer.
func isServerFull(err error) bool {
	code := codeOf(err)
	return code == tooManyConnections || (code == protocolViolation && strings.Contains(err.Error(), "no more connections allowed"))
}

// acquire fails with the server's refusal only if the pool has no connection to wait for.
func (l *serverLimit) acquire(ctx context.Context, pool *pgxpool.Pool) (*pgxpool.Conn, error) {
	for {
		last := l.refusal.Load()
		if last != nil {
			switch conn, err := l.awaitIdle(ctx, pool); {
			case ctx.Err() != nil && conn == nil:
				return nil, errors.Join(ctx.Err(), last.err)
			case conn != nil || (err != nil && !isServerFull(err)):
				return conn, err
			}
		}
		conn, err := pool.Acquire(ctx)
		if !isServerFull(err) {
			if last != nil && openIn(pool) > last.open {
				l.refusal.Store(nil)
			}
			return conn, err
		}
		if l.refusal.Store(&refusal{err, time.Now(), openIn(pool)}); pool.Stat().TotalConns() == 0 {
			return nil, err
		}
	}
}

// awaitIdle returns no connection and no error if the caller should dial.
func (l *serverLimit) awaitIdle(ctx context.Context, pool *pgxpool.Pool) (*pgxpool.Conn, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		switch last, stat := l.refusal.Load(), pool.Stat(); {
		case last == nil || stat.TotalConns() == 0:
			return nil, nil
		case stat.IdleConns() > 0:
			return pool.Acquire(ctx)
		case time.Since(last.at) > redialAfter:
			l.refusal.Store(&refusal{last.err, time.Now(), last.open}) // so that only this call dials
			return nil, nil
		}
		select {
		case <-l.released:
		case <-time.After(idlePoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// noteRelease follows the return of a connection to the pool.
func (l *serverLimit) noteRelease() {
	if l.refusal.Load() != nil {
		select {
		case l.released <- struct{}{}:
		default:
		}
	}
}
