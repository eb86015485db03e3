// Package httppool is the HTTP client of the backends that speak HTTP.
//
// It never sends a write twice: it follows no redirect, and speaks only
// HTTP/1.1, since Go's HTTP/2 client resends after some resets that do not
// prove that the server did nothing.
package httppool

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/driver"
)

const handshakeTimeout = 10 * time.Second

// With no WaitTimeout, a request waits for a connection until its context ends.
var defaults = driver.PoolPolicy{
	MaxOpen:        256,
	IdleTimeout:    30 * time.Second,
	Lifetime:       30 * time.Minute,
	LifetimeJitter: 5 * time.Minute,
}

// A Pool sends requests over connections that it keeps. It is safe for concurrent use.
type Pool struct {
	policy    driver.PoolPolicy
	transport *http.Transport
	inUse     chan struct{} // one element for each request under way

	open, replies   atomic.Int64
	waits, waitTime atomic.Int64
}

// New returns a pool that follows MaxOpen, WaitTimeout, IdleTimeout, Lifetime
// and LifetimeJitter. It trusts the system's authorities and those in the PEM
// file caFile, if that is not empty. It opens no connection.
func New(policy driver.PoolPolicy, caFile string) (*Pool, error) {
	roots, err := loadRoots(caFile)
	if err != nil {
		return nil, err
	}
	policy = policy.Or(defaults)
	p := &Pool{policy: policy, inUse: make(chan struct{}, policy.MaxOpen)}
	p.transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         p.dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: handshakeTimeout,
		Protocols:           new(http.Protocols),
		MaxConnsPerHost:     policy.MaxOpen,
		MaxIdleConns:        policy.MaxOpen,
		MaxIdleConnsPerHost: policy.MaxOpen,
		// net/http tests this by the wall clock at each borrow, so it holds across a freeze.
		IdleConnTimeout: policy.IdleTimeout,
	}
	p.transport.Protocols.SetHTTP1(true)
	return p, nil
}

func loadRoots(caFile string) (*x509.CertPool, error) {
	if caFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("reading the certificates to trust: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's certificates: %w", err)
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s holds no certificate; give a PEM file, with a BEGIN CERTIFICATE line", caFile)
	}
	return roots, nil
}

// Do sends req. The caller must close the reply's body. Its errors do not quote
// the URL, and [NothingSent] tells those that came before the first byte.
func (p *Pool) Do(req *http.Request) (*http.Response, error) {
	if err := p.acquire(req.Context()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, unsent{err}
	}
	resp, err := p.roundTrip(req)
	if err != nil {
		p.release()
		return nil, err
	}
	resp.Body = &body{resp.Body, sync.OnceFunc(p.release)}
	return resp, nil
}

func (p *Pool) roundTrip(req *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		// net/http takes a second connection for a write only if the first took none of it.
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(got httptrace.GotConnInfo) {
			connected.Store(true)
			if isRetired(got.Conn) {
				req.Header.Set("Connection", "close")
			}
		},
	}))
	replies := p.replies.Load()
	resp, err := p.transport.RoundTrip(req)
	switch {
	case err == nil:
		p.replies.Add(1)
		return resp, nil
	case !connected.Load():
		return nil, unsent{err}
	case p.replies.Load() == replies && !errors.Is(req.Context().Err(), context.Canceled):
		// Nothing has been heard on any connection meanwhile, so the idle ones may be dead too.
		p.transport.CloseIdleConnections()
	}
	return nil, err
}

// acquire waits for a place among the requests under way. net/http has such a queue
// of its own, but neither limits the wait in it nor tells how long that was.
func (p *Pool) acquire(ctx context.Context) error {
	select {
	case p.inUse <- struct{}{}:
		return nil
	default:
	}
	p.waits.Add(1)
	defer func(start time.Time) { p.waitTime.Add(int64(time.Since(start))) }(time.Now())
	var timeout <-chan time.Time
	if p.policy.WaitTimeout > 0 {
		timeout = time.After(p.policy.WaitTimeout)
	}
	select {
	case p.inUse <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-timeout:
		return fmt.Errorf("all %d connections stayed busy for %v; raise pool_max_open or pool_wait_timeout", p.policy.MaxOpen, p.policy.WaitTimeout)
	}
}

func (p *Pool) release() { <-p.inUse }

// A body holds its request's place in the pool until it is closed.
type body struct {
	io.ReadCloser
	release func()
}

func (b *body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// PoolStats implements [driver.Pooler].
func (p *Pool) PoolStats() driver.PoolStats {
	open := int(p.open.Load())
	return driver.PoolStats{
		MaxOpen:  p.policy.MaxOpen,
		Open:     open,
		Idle:     max(0, open-len(p.inUse)),
		Waits:    p.waits.Load(),
		WaitTime: time.Duration(p.waitTime.Load()),
	}
}

// Close closes the idle connections, and the others as their requests end.
func (p *Pool) Close() { p.transport.CloseIdleConnections() }
