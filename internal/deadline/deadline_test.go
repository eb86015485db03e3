package deadline

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

type key struct{}

func TestLimitEndsWithItsTimeoutOrItsParent(t *testing.T) {
	const timeout, never = 16 * time.Second, time.Hour
	for name, c := range map[string]struct {
		deadline, cancel, want time.Duration // from the start of a window
		err                    error
	}{
		"a parent that cannot end": {0, 0, 17 * time.Second, context.DeadlineExceeded},
		"a later deadline":         {never, 0, 17 * time.Second, context.DeadlineExceeded},
		"an earlier deadline":      {3 * time.Second, 0, 3 * time.Second, context.DeadlineExceeded},
		"a cancelled parent":       {never, 2 * time.Second, 2 * time.Second, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, start := NewSource(timeout), time.Now()
				parent, cancel := context.WithValue(context.Background(), key{}, "kept"), func() {}
				if c.deadline > 0 {
					parent, cancel = context.WithTimeout(parent, c.deadline)
				}
				defer cancel()
				if c.cancel > 0 {
					time.AfterFunc(c.cancel, cancel)
				}
				ctx, release := s.Limit(parent, start, timeout)
				defer release()
				child, cancelChild := context.WithCancel(ctx)
				defer cancelChild()
				<-child.Done()
				if took := time.Since(start); took != c.want || !errors.Is(child.Err(), c.err) || child.Value(key{}) != "kept" {
					t.Errorf("ended after %v with %v and the value %v", took, child.Err(), child.Value(key{}))
				}
			})
		})
	}
}

func TestNoRequestGetsLessThanItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSource(16 * time.Second)
		for range 10 {
			ctx, release := s.Limit(t.Context(), time.Now(), 16*time.Second)
			if ends, _ := ctx.Deadline(); time.Until(ends) < 16*time.Second || time.Until(ends) > 17*time.Second {
				t.Errorf("the deadline is in %v", time.Until(ends))
			}
			release()
			time.Sleep(700 * time.Millisecond)
		}
	})
}

func TestLimitHidesItsParentsCause(t *testing.T) {
	const timeout = 16 * time.Second
	for name, c := range map[string]struct{ deadline, timeout time.Duration }{
		"a later deadline": {time.Hour, timeout}, "an earlier deadline": {time.Second, timeout}, "another timeout": {time.Hour, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			parent, cancel := context.WithCancelCause(t.Context())
			parent, stop := context.WithTimeout(parent, c.deadline)
			defer stop()
			ctx, release := NewSource(timeout).Limit(parent, time.Now(), c.timeout)
			defer release()
			child, cancelChild := context.WithCancel(ctx)
			defer cancelChild()
			cancel(errors.New("another request's failure"))
			if <-child.Done(); !errors.Is(context.Cause(ctx), context.Canceled) || !errors.Is(context.Cause(child), context.Canceled) {
				t.Errorf("%s: the causes are %v and %v", name, context.Cause(ctx), context.Cause(child))
			}
		})
	}
}
