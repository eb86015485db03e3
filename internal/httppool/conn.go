package httppool

import (
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/versa-store/versa/internal/stopwatch"
)

const dialTimeout = 10 * time.Second

// A conn is counted while it is open, and knows when it is due to retire.
type conn struct {
	net.Conn
	age      stopwatch.Stopwatch
	lifetime time.Duration
	uncount  func()
}

func (p *Pool) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	p.open.Add(1)
	// The default jitter must not swamp a short lifetime.
	lifetime := p.policy.Lifetime + rand.N(min(p.policy.LifetimeJitter, p.policy.Lifetime))
	return &conn{c, stopwatch.Start(), lifetime, sync.OnceFunc(func() { p.open.Add(-1) })}, nil
}

func (c *conn) Close() error {
	c.uncount()
	return c.Conn.Close()
}

// isRetired reports whether the next request on c is to be its last.
func isRetired(c net.Conn) bool {
	switch c := c.(type) {
	case *tls.Conn:
		return isRetired(c.NetConn())
	case *conn:
		return c.age.Elapsed() > c.lifetime
	}
	return false
}
