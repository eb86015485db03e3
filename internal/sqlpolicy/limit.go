package sqlpolicy

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// growAfter is how long a pool does without a further connection once the server has refused one.
	growAfter = time.Second
	// idlePoll is how often a waiting call looks for the connections that others give back to a caller's own pool.
	idlePoll = 5 * time.Millisecond
)

// A ServerLimit keeps a pool to the connections that it has while the server
// allows no more. Left alone, a pool dials for every call that finds none idle.
type ServerLimit struct {
	isFull   func(error) bool
	count    func() (open, idle int)
	refusal  atomic.Pointer[refusal] // nil while the server is not known to be full
	turn     chan struct{}           // held by the call that gets the next connection
	released chan struct{}
}

type refusal struct {
	err  error
	at   time.Time
	open int // the connections that the pool had then
}

// NewServerLimit takes a test for the server's refusal of a connection, and a count of the pool's.
func NewServerLimit(isFull func(error) bool, count func() (open, idle int)) *ServerLimit {
	return &ServerLimit{isFull: isFull, count: count, turn: make(chan struct{}, 1), released: make(chan struct{}, 1)}
}

// Acquire calls take, which gets a connection from the pool. While the server is
// full it first waits for one to come free. It returns the server's refusal
// if the pool has no connection to wait for, or none comes within about wait.
func (l *ServerLimit) Acquire(ctx context.Context, wait time.Duration, take func() error) error {
	if l.refusal.Load() == nil {
		if again, err := l.try(take); !again {
			return err
		}
	}
	ctx, cancel := LimitWait(ctx, wait)
	defer cancel()
	for {
		if again, err := l.tryInTurn(ctx, take); !again {
			return err
		}
	}
}

// try calls take. If the server is full and the pool has a connection to wait for, it records that and reports again.
func (l *ServerLimit) try(take func() error) (again bool, err error) {
	if err = take(); err == nil || !l.isFull(err) {
		return false, err
	}
	open, _ := l.count()
	if open == 0 {
		l.refusal.Store(nil)
		return false, err
	}
	l.refusal.Store(&refusal{err, time.Now(), open})
	return true, err
}

func (l *ServerLimit) tryInTurn(ctx context.Context, take func() error) (again bool, err error) {
	last := l.refusal.Load()
	if last == nil {
		return l.try(take)
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return false, last.err
	}
	for l.mustWait() {
		select {
		case <-l.released:
		case <-time.After(idlePoll):
		case <-ctx.Done():
			return false, last.err
		}
	}
	again, err = l.try(take)
	open, _ := l.count()
	if last = l.refusal.Load(); err == nil && last != nil && open > last.open {
		l.refusal.CompareAndSwap(last, nil) // the pool has grown
	}
	return again, err
}

// mustWait reports whether take would open a connection that the server is likely to refuse.
// That is not so once the pool has closed one, or after growAfter.
func (l *ServerLimit) mustWait() bool {
	last := l.refusal.Load()
	open, idle := l.count()
	return last != nil && idle == 0 && open >= last.open && time.Since(last.at) < growAfter
}

// Released wakes a waiting call. It must be called after a connection has gone back to the pool.
func (l *ServerLimit) Released() {
	if l.refusal.Load() != nil {
		select {
		case l.released <- struct{}{}:
		default:
		}
	}
}
