// Package deadline limits the time of requests without a timer for each. Setting
// a timer can wake another thread, which is a tenth of a lone call's time on a
// near server.
package deadline

import (
	"context"
	"sync/atomic"
	"time"
)

// A Source makes contexts that end after its timeout, or up to a sixteenth later.
// It is safe for concurrent use.
type Source struct {
	timeout time.Duration
	current atomic.Pointer[window]
}

// A window is the one deadline of all requests that start at about the same time.
type window struct {
	context.Context
	ends time.Time
	_    context.CancelFunc // never needed: the deadline frees it
}

// NewSource returns a Source for one timeout.
func NewSource(timeout time.Duration) *Source { return &Source{timeout: timeout} }

// Limit is context.WithTimeout over [WithoutCause], except that the context may outlive its release.
func (s *Source) Limit(parent context.Context, now time.Time, timeout time.Duration) (_ context.Context, release func()) {
	if timeout != s.timeout {
		return context.WithTimeout(WithoutCause(parent), timeout)
	}
	w := s.windowAt(now)
	if ends, ok := parent.Deadline(); ok && !ends.After(w.ends) {
		return WithoutCause(parent), func() {}
	}
	if parent.Done() == nil {
		return limited{w, parent}, func() {}
	}
	ctx, cancel := context.WithCancel(limited{w, parent})
	stop := context.AfterFunc(parent, cancel)
	return ctx, func() { stop(); cancel() }
}

func (s *Source) windowAt(now time.Time) *window {
	if w := s.current.Load(); w != nil && w.ends.Sub(now) >= s.timeout {
		return w
	}
	ends := now.Add(s.timeout).Add(s.timeout / 16)
	ctx, cancel := context.WithDeadline(context.Background(), ends)
	w := &window{ctx, ends, cancel}
	s.current.Store(w)
	return w
}

// A limited context ends with its window, and has the values of its parent.
type limited struct {
	*window
	parent context.Context
}

// Value asks the window first, since package context finds what to wait on that way.
func (l limited) Value(key any) any {
	if value := l.window.Value(key); value != nil {
		return value
	}
	return l.parent.Value(key)
}
