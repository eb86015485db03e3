package versa_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// A shop sells one item, from a store whose requests each take a millisecond.
type shop struct {
	driver.Store
	t           *testing.T
	repo, rival versa.Repository
	writes      atomic.Int32
	// fault, if set, comes between the shop's repository and each of its writes.
	fault func(swaps []driver.Swap, apply func() []driver.Result) ([]driver.Result, error)
}

var (
	stockKey   = versa.Key{Partition: "items", ID: "lamp"}
	errSoldOut = errors.New("sold out")
)

func inShop(t *testing.T, stock int, test func(*shop)) {
	synctest.Test(t, func(t *testing.T) {
		s := &shop{Store: memory.NewStore(), t: t}
		s.repo, s.rival = succeed(versa.New(t.Context(), s)), succeed(versa.New(t.Context(), s.Store))
		succeed(s.rival.Create(t.Context(), stockKey, []byte(strconv.Itoa(stock))))
		test(s)
	})
}

func (s *shop) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	time.Sleep(time.Millisecond)
	return s.Store.Read(ctx, keys)
}

func (s *shop) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	time.Sleep(time.Millisecond)
	s.writes.Add(1)
	size := 0
	for i := range swaps {
		size += len(swaps[i].Row.Value)
	}
	if len(swaps) > 100 || size > versa.MaxCommitBytes {
		s.t.Errorf("a write has %d rows and %d bytes", len(swaps), size)
	}
	apply := func() []driver.Result { return succeed(s.Store.Write(ctx, swaps)) }
	if s.fault != nil {
		return s.fault(swaps, apply)
	}
	return apply(), nil
}

// checkout takes one from the stock, and stores an order that says how many were left. also may be nil.
func (s *shop) checkout(ctx context.Context, order int, also func(*versa.Tx) error, opts ...versa.WriteOption) (version versa.Version, err error) {
	err = versa.Transact(ctx, s.repo, fmt.Sprint("customer", order), func(tx *versa.Tx) error {
		items := tx.At(stockKey.Partition)
		stock, err := items.Get(stockKey.ID)
		if err != nil {
			return err
		}
		left := succeed(strconv.Atoi(string(stock.Value)))
		if left == 0 {
			return errSoldOut
		}
		tx.VersionInto("order", &version)
		err = errors.Join(items.Replace(stockKey.ID, []byte(strconv.Itoa(left-1))), tx.Create("order", stock.Value))
		if err == nil && also != nil {
			err = also(tx)
		}
		return err
	}, opts...)
	return version, err
}

// rush has 64 callers place four orders each, and returns which of them succeeded.
func (s *shop) rush(place func(order int) (versa.Version, error)) (versions [256]versa.Version, errs [256]error) {
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for order := caller; order < 256; order += 64 {
				versions[order], errs[order] = place(order)
			}
		})
	}
	callers.Wait()
	s.checkOrders(versions[:])
	return versions, errs
}

// checkOrders checks that just the acknowledged orders are stored, and that each took another unit of the stock.
func (s *shop) checkOrders(versions []versa.Version) {
	var units []int
	for order, version := range versions {
		record, _ := s.rival.Get(s.t.Context(), versa.Key{Partition: fmt.Sprint("customer", order), ID: "order"})
		if record.Version != version {
			s.t.Errorf("order %d has version %q, and its caller got %q", order, record.Version, version)
		} else if version != "" {
			units = append(units, succeed(strconv.Atoi(string(record.Value))))
		}
	}
	slices.Sort(units)
	left := succeed(strconv.Atoi(string(succeed(s.rival.Get(s.t.Context(), stockKey)).Value)))
	for i, unit := range units {
		if unit != left+1+i {
			s.t.Fatalf("%d are left, and the orders took %v", left, units)
		}
	}
}

func (s *shop) wantErrors(errs [256]error, want func(order int) error) {
	for order, err := range errs {
		if !errors.Is(err, want(order)) {
			s.t.Errorf("order %d: got %v, want %v", order, err, want(order))
		}
	}
}

func noError(int) error { return nil }

func TestCheckoutsOfOneItemShareCommits(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		inShop(t, 1000, func(s *shop) {
			_, errs := s.rush(func(order int) (versa.Version, error) {
				if keyed {
					return s.checkout(s.t.Context(), order, nil, versa.IdempotencyKey("once"))
				}
				return s.checkout(s.t.Context(), order, nil)
			})
			// Each caller may lose one race before the item is known to be contended.
			if s.wantErrors(errs, noError); s.writes.Load() > 64+20 {
				t.Errorf("they took %d writes", s.writes.Load())
			}
		})
	}
}

func TestNoCheckoutIsRefusedWhileThereIsStock(t *testing.T) {
	inShop(t, 100, func(s *shop) {
		_, errs := s.rush(func(order int) (versa.Version, error) { return s.checkout(s.t.Context(), order, nil) })
		if refused := slices.DeleteFunc(errs[:], func(err error) bool { return !errors.Is(err, errSoldOut) }); len(refused) != 156 {
			t.Errorf("%d were refused", len(refused))
		}
	})
}

func TestNoCheckoutIsRefusedForSalesThatWereNeverCommitted(t *testing.T) {
	inShop(t, 30, func(s *shop) {
		var restock sync.Once
		s.fault = func(swaps []driver.Swap, apply func() []driver.Result) ([]driver.Result, error) {
			if slices.ContainsFunc(swaps, func(s driver.Swap) bool { return string(s.Row.Value) == "0" }) {
				restock.Do(func() { // it gets in ahead of the commit that would sell the last one
					for _, order := range succeed(s.rival.List(s.t.Context(), versa.Query{AllPartitions: true})).Records {
						value := strconv.Itoa(succeed(strconv.Atoi(string(order.Value))) + 1000)
						succeed(s.rival.Put(s.t.Context(), order.Key, []byte(value)))
					}
				})
			}
			return apply(), nil
		}
		var callers sync.WaitGroup
		for order := range 64 {
			callers.Go(func() {
				if _, err := s.checkout(s.t.Context(), order, nil); err != nil {
					t.Errorf("order %d: %v", order, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestSharedCommitsApplyOnceWhenRepliesAreLost(t *testing.T) {
	inShop(t, 1000, func(s *shop) {
		s.fault = func(_ []driver.Swap, apply func() []driver.Result) ([]driver.Result, error) {
			apply()
			return nil, errLost
		}
		_, errs := s.rush(func(order int) (versa.Version, error) { return s.checkout(s.t.Context(), order, nil) })
		s.wantErrors(errs, noError)
	})
}

func TestConcurrentRepeatsOfACheckoutOrderOnce(t *testing.T) {
	inShop(t, 1000, func(s *shop) {
		var versions [128]versa.Version
		var callers sync.WaitGroup
		for i := range versions {
			callers.Go(func() { versions[i] = succeed(s.checkout(s.t.Context(), i%32, nil, versa.IdempotencyKey("once"))) })
		}
		callers.Wait()
		for repeats := range slices.Chunk(versions[:], 32) {
			s.checkOrders(repeats)
		}
	})
}

func TestATransactionOnTwoBusyRecordsGetsItsTurn(t *testing.T) {
	inShop(t, 0, func(s *shop) {
		var stop atomic.Bool
		var callers sync.WaitGroup
		touch := func(tx *versa.Tx, id string) error { _, _ = tx.Get(id); return tx.Put(id, []byte(`1`)) }
		for caller := range 8 {
			callers.Go(func() {
				for !stop.Load() {
					succeed(0, versa.Transact(s.t.Context(), s.repo, "p", func(tx *versa.Tx) error { return touch(tx, strconv.Itoa(caller%2)) }))
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		runs := 0
		err := versa.Transact(s.t.Context(), s.repo, "p", func(tx *versa.Tx) error {
			runs++
			defer time.Sleep(3 * time.Millisecond)
			return errors.Join(touch(tx, "0"), touch(tx, "1"))
		})
		stop.Store(true)
		if callers.Wait(); err != nil || runs > 6 {
			t.Errorf("got %v after %d runs", err, runs)
		}
		time.Sleep(time.Second) // for a queue that pauses
	})
}

// Each of these callers places order 70, while the item is at its busiest.
func TestOneCheckoutsTroubleHarmsNoOther(t *testing.T) {
	errPanicked := errors.New("panicked")
	failures := map[string]error{"locked": retry.Contended(errors.New("locked")), "throttled": retry.Mark(errors.New("throttled"), retry.NotApplied)}
	for name, c := range map[string]struct {
		also func(s *shop, tx *versa.Tx, run int, cancel func()) error
		want error
	}{
		"it fails": {func(*shop, *versa.Tx, int, func()) error { return errLost }, errLost},
		"it panics in its turn": {func(_ *shop, _ *versa.Tx, run int, _ func()) error {
			if run == 2 {
				panic(errPanicked)
			}
			return nil
		}, errPanicked},
		"it gives up": {func(_ *shop, _ *versa.Tx, _ int, cancel func()) error { cancel(); return nil }, context.Canceled},
		"it pauses in its turn": {func(_ *shop, _ *versa.Tx, run int, _ func()) error {
			if run == 2 {
				time.Sleep(10 * time.Second)
			}
			return nil
		}, nil},
		"another of its records keeps changing": {func(s *shop, tx *versa.Tx, run int, _ func()) error {
			_, _ = tx.Get("busy")
			if run < 12 {
				succeed(s.rival.Put(s.t.Context(), versa.Key{Partition: tx.Partition(), ID: "busy"}, []byte(`1`)))
			}
			return nil
		}, nil},
		"another of its records is locked": {func(_ *shop, tx *versa.Tx, _ int, _ func()) error { return tx.Put("locked", []byte(`1`)) }, versa.ErrUnavailable},
		"its partition is throttled":       {func(_ *shop, tx *versa.Tx, _ int, _ func()) error { return tx.Put("throttled", []byte(`1`)) }, versa.ErrUnavailable},
		"it grows in its turn": {func(_ *shop, tx *versa.Tx, run int, _ func()) (err error) {
			for i := 0; i < 97 && run > 1; i++ {
				err = errors.Join(err, tx.Put(strconv.Itoa(i), fmt.Appendf(nil, `"%010000d"`, 0)))
			}
			return err
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inShop(t, 1000, func(s *shop) {
				s.fault = func(swaps []driver.Swap, apply func() []driver.Result) ([]driver.Result, error) {
					for i := range swaps {
						if err := failures[swaps[i].Row.Key.ID]; err != nil {
							return nil, err
						}
					}
					return apply(), nil
				}
				_, errs := s.rush(func(order int) (_ versa.Version, err error) {
					if order != 70 {
						defer s.mustEndWithin(2*time.Second, time.Now())
						return s.checkout(s.t.Context(), order, nil)
					}
					ctx, cancel := context.WithCancel(s.t.Context())
					defer cancel()
					defer func() {
						if recovered, ok := recover().(error); ok {
							err = recovered
						}
					}()
					runs := 0
					return s.checkout(ctx, order, func(tx *versa.Tx) error { runs++; return c.also(s, tx, runs, cancel) })
				})
				s.wantErrors(errs, func(order int) error { return map[int]error{70: c.want}[order] })
			})
		})
	}
}

func (s *shop) mustEndWithin(limit time.Duration, began time.Time) {
	if took := time.Since(began); took > limit {
		s.t.Errorf("a checkout took %v of simulated time", took)
	}
}
