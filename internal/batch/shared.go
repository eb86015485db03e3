package batch

import (
	"context"
	"sync/atomic"
)

// A SharedContext is the context of work that is done for several callers. It has
// none of their values or deadlines, and is cancelled when the last of them has left.
type SharedContext struct {
	context.Context
	Cancel  context.CancelFunc // must be called when the work is done
	callers atomic.Int32
}

// NewSharedContext returns the context of so many callers.
func NewSharedContext(callers int) *SharedContext {
	s := new(SharedContext)
	s.Context, s.Cancel = context.WithCancel(context.Background())
	s.callers.Store(int32(callers))
	return s
}

// Join adds callers, unless the last has already left.
func (s *SharedContext) Join(callers int) bool {
	for n := s.callers.Load(); n > 0; n = s.callers.Load() {
		if s.callers.CompareAndSwap(n, n+int32(callers)) {
			return true
		}
	}
	return false
}

// Leave removes one caller.
func (s *SharedContext) Leave() {
	if s.callers.Add(-1) == 0 {
		s.Cancel()
	}
}
