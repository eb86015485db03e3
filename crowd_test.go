package versa_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func keyAt(n int) versa.Key { return versa.Key{Partition: "p", ID: strconv.Itoa(n)} }

// A slowStore takes a millisecond over each write, and refuses those before upAt.
type slowStore struct {
	driver.Store
	upAt time.Time
}

func (s slowStore) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if time.Sleep(time.Millisecond); time.Now().Before(s.upAt) {
		return nil, retry.Mark(errors.New("connection refused"), retry.NotApplied)
	}
	return s.Store.Write(ctx, swaps)
}

func TestACrowdLargerThanTheBudgetRidesOutAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upAt := time.Now().Add(time.Second)
		repo := succeed(versa.New(t.Context(), slowStore{memory.NewStore(), upAt}))
		var calls sync.WaitGroup
		for n := range 2000 {
			calls.Go(func() {
				if _, err := repo.Create(t.Context(), keyAt(n), []byte(`1`)); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if late := time.Since(upAt); late > time.Second {
			t.Errorf("the last ended %v of simulated time after the server's return", late)
		}
		if requests := versa.StatsOf(repo).Requests; requests > 2*2000+600 {
			t.Errorf("they sent %d requests", requests)
		}
	})
}

func TestManyStuckFunctionsHoldUpALineNoLongerThanOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		repo := succeed(versa.New(t.Context(), slowStore{Store: memory.NewStore()}))
		unstuck := make(chan struct{})
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				succeed(repo.Update(t.Context(), theKey, func(versa.Record) ([]byte, error) {
					<-unstuck
					return nil, versa.SkipWrite
				}))
			})
		}
		synctest.Wait()
		start := time.Now()
		succeed(repo.Put(t.Context(), theKey, []byte(`1`)))
		if took := time.Since(start); took > 250*time.Millisecond {
			t.Errorf("a Put behind them took %v of simulated time", took)
		}
		close(unstuck)
		calls.Wait()
	})
}

func TestSlowFunctionsKeepNobodyInLineForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		repo := succeed(versa.New(t.Context(), memory.NewStore()))
		var calls sync.WaitGroup
		defer calls.Wait()
		for range 500 {
			calls.Go(func() {
				succeed(repo.Update(t.Context(), theKey, func(versa.Record) ([]byte, error) {
					time.Sleep(90 * time.Millisecond)
					return nil, versa.SkipWrite
				}))
			})
		}
		synctest.Wait()
		start := time.Now()
		succeed(repo.Put(t.Context(), theKey, []byte(`1`)))
		if took := time.Since(start); took > 3*time.Second {
			t.Errorf("a Put behind them took %v of simulated time", took)
		}
	})
}

// A crowd of 5,000 needs two requests for each 10 ms that its functions take.
func TestOnlyASlowFunctionLosesItsPlaceInLine(t *testing.T) {
	const callers = 5000
	for name, c := range map[string]struct {
		usual        time.Duration
		pauses       int
		mostRequests int64
	}{
		"one pause":                      {0, 1, 20},
		"thirty pauses":                  {0, 30, 400},
		"one pause in a line of 10 s":    {2 * time.Millisecond, 1, 2500},
		"no pause in the line of 10 s":   {2 * time.Millisecond, 0, 2500},
		"no pause in a line of a minute": {12 * time.Millisecond, 0, 2*callers + 100},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				repo := succeed(versa.New(t.Context(), slowStore{Store: memory.NewStore()}))
				var calls sync.WaitGroup
				var runs atomic.Int64
				for range callers {
					calls.Go(func() {
						_, err := repo.Update(t.Context(), theKey, func(current versa.Record) ([]byte, error) {
							if run := int(runs.Add(1)); run%100 == 0 && run <= 100*c.pauses {
								time.Sleep(150 * time.Millisecond)
							}
							time.Sleep(c.usual)
							count, _ := strconv.Atoi(string(current.Value)) // 0 if there is no record
							return []byte(strconv.Itoa(count + 1)), nil
						})
						if err != nil {
							t.Error(err)
						}
					})
				}
				calls.Wait()
				if requests := versa.StatsOf(repo).Requests; requests > c.mostRequests {
					t.Errorf("they sent %d requests", requests)
				}
				if count := string(succeed(repo.Get(t.Context(), theKey)).Value); count != strconv.Itoa(callers) {
					t.Errorf("the count is %s", count)
				}
			})
		})
	}
}

func TestAPauseThatBlocksOtherFunctionsCostsThemOnlyOneTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		repo := succeed(versa.New(t.Context(), slowStore{Store: memory.NewStore()}))
		var calls sync.WaitGroup
		var runs atomic.Int64
		lock := make(chan struct{}, 1) // which all functions need, as they might a logger's
		for range 2000 {
			calls.Go(func() {
				succeed(repo.Update(t.Context(), theKey, func(versa.Record) ([]byte, error) {
					lock <- struct{}{}
					defer func() { <-lock }()
					if runs.Add(1) == 100 {
						time.Sleep(3 * time.Second)
					}
					return []byte(`1`), nil
				}))
			})
		}
		calls.Wait()
		if requests := versa.StatsOf(repo).Requests; requests > 40 {
			t.Errorf("they sent %d requests", requests)
		}
	})
}

// A standbyStore has a synchronous standby, and counts the reads that wait for it.
type standbyStore struct {
	driver.Store
	durableReads *atomic.Int64
}

func (s standbyStore) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	time.Sleep(time.Millisecond)
	rows, err := s.Store.Read(ctx, keys)
	for i := range rows {
		rows[i].Provisional = rows[i].Exists()
	}
	return rows, err
}

func (s standbyStore) ReadDurable(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	s.durableReads.Add(1)
	return s.Store.Read(ctx, keys)
}

func TestACrowdThatSkipsItsWritesWaitsForTheStandbyTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := standbyStore{memory.NewStore(), new(atomic.Int64)}
		repo := succeed(versa.New(t.Context(), store))
		succeed(repo.Create(t.Context(), theKey, []byte(`1`)))
		var calls sync.WaitGroup
		for range 500 {
			calls.Go(func() {
				succeed(repo.Update(t.Context(), theKey, func(versa.Record) ([]byte, error) { return nil, versa.SkipWrite }))
			})
		}
		if calls.Wait(); store.durableReads.Load() != 2 {
			t.Errorf("the first caller and the rest made %d durable reads", store.durableReads.Load())
		}
	})
}
