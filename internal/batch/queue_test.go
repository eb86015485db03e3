package batch

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A server doubles numbers, in a millisecond. A batch with a negative one hangs until it is cancelled.
type server struct {
	*queue[int, int]
	mu      sync.Mutex
	batches [][]int
}

func newServer(pace *Pace) *server {
	s := new(server)
	s.queue = &queue[int, int]{send: s.send, keep: func(n int) (int, size) { return n, size{1, n} }, most: size{3, 100}, pace: pace}
	return s
}

func (s *server) send(ctx context.Context, batch []int) (answers []int) {
	s.mu.Lock()
	s.batches = append(s.batches, batch)
	s.mu.Unlock()
	time.Sleep(time.Millisecond)
	if slices.Min(batch) < 0 {
		<-ctx.Done()
	}
	for _, n := range batch {
		answers = append(answers, 2*n)
	}
	return answers
}

// ask starts a call, lets it get as far as it can, and checks its end.
func (s *server) ask(ctx context.Context, t *testing.T, n int, want status) {
	go func() {
		if got, how := s.do(ctx, n, func(ctx context.Context, n int) int { return s.send(ctx, []int{n})[0] }); how != want || (how == answered && got != 2*n) {
			t.Errorf("do(%d) = %d, %v; want status %v", n, got, how, want)
		}
	}()
	synctest.Wait()
}

func (s *server) expect(t *testing.T, after time.Duration, want ...[]int) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(s.batches, want) {
		t.Errorf("sent %v, want %v", s.batches, want)
	}
}

func TestALoneItemGoesAtOnceAndThoseThatWaitShareWithinTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(NewPace(1))
		for _, n := range []int{1, 2, 3, 4, 5, 96, 200} {
			s.ask(t.Context(), t, n, answered)
		}
		s.expect(t, 0, []int{1})
		s.expect(t, time.Second, []int{1}, []int{2, 3, 4}, []int{5}, []int{96}, []int{200})
	})
}

func TestAFarServerGetsSeveralBatchesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace := NewPace(3)
		pace.Observe(2 * time.Millisecond)
		s := newServer(pace)
		for n := range 5 {
			s.ask(t.Context(), t, n, answered)
		}
		s.expect(t, 0, []int{0}, []int{1}, []int{2})
		s.expect(t, time.Second, []int{0}, []int{1}, []int{2}, []int{3, 4})
	})
}

func TestACallerWhoLeavesFailsNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(NewPace(1))
		early, cancelEarly := context.WithTimeout(t.Context(), time.Millisecond/2)
		defer cancelEarly()
		late, cancelLate := context.WithTimeout(t.Context(), 3*time.Millisecond/2)
		defer cancelLate()
		s.ask(t.Context(), t, 1, answered)
		s.ask(early, t, 2, withdrawn)
		s.ask(late, t, 3, abandoned)
		s.ask(t.Context(), t, 4, answered)
		s.expect(t, time.Second, []int{1}, []int{3, 4})
	})
}

// synctest fails a test that leaves a goroutine blocked, as the hung batch would be.
func TestAHungBatchIsPassedAndCancelledWhenItsCallersHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(NewPace(1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s.ask(t.Context(), t, 1, answered)
		s.ask(ctx, t, -1, abandoned)
		time.Sleep(2 * time.Millisecond)
		s.ask(t.Context(), t, 2, answered)
		s.expect(t, 3*minStall, []int{1}, []int{-1}, []int{2})
		time.Sleep(2 * time.Second)
	})
}
