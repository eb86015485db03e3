package hotkey_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/coretest"
	"github.com/versa-store/versa/internal/hotkey"
)

// lineUp starts each update when the one before is under way, and returns their results. A write takes a millisecond.
func lineUp(t *testing.T, core *coretest.Core, beforeWrite func(), updates ...*commit.Update) []string {
	core.Store.Before = func(request string) error {
		if request == "write" {
			time.Sleep(time.Millisecond)
			beforeWrite()
		}
		return nil
	}
	combiner := hotkey.New(func(ctx context.Context, _ string, _ driver.Key) *commit.Writer { return core.Writer(ctx, "") })
	results := make([]string, len(updates))
	var callers sync.WaitGroup
	for i, u := range updates {
		callers.Go(func() {
			after, err := combiner.Update(core.Writer(t.Context(), ""), u)
			if results[i] = string(after.Value); err != nil {
				results[i] = err.Error()
			}
		})
		synctest.Wait()
	}
	callers.Wait()
	return results
}

func add(digit byte) *commit.Update { return coretest.Append("a", digit) }

func deciding(d commit.Decision) *commit.Update {
	return &commit.Update{Key: coretest.Key("a"), Func: func(*driver.Row) commit.Decision { return d }}
}

func TestThoseThatWaitTakeTurnsAndWriteOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := coretest.New()
		got := lineUp(t, core, func() {}, add('1'), add('2'), deciding(commit.Decision{Err: errors.New("no")}), deciding(commit.Decision{}), add('3'))
		if want, sent := []string{"1", "12", "no", "12", "123"}, core.Store.Requests(); !slices.Equal(got, want) || sent != "read write read write" {
			t.Errorf("got %q after %q, want %q", got, sent, want)
		}
	})
}

func TestNoResultRestsOnAValueThatWasNeverStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, writes := coretest.New(), 0
		rival := func() {
			if writes++; writes == 2 {
				if _, err := core.Rival().Writer(t.Context(), "").Update(add('9')); err != nil {
					t.Error(err)
				}
			}
		}
		got := lineUp(t, core, rival, add('1'), add('2'), deciding(commit.Decision{}))
		if got[1] != "192" || !strings.HasPrefix("192", got[2]) || core.Value("a") != "192" {
			t.Errorf("got %q, and the value %q", got, core.Value("a"))
		}
	})
}

func TestOnlyASlowFunctionLosesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		taking := func(d time.Duration, digit byte) *commit.Update {
			u := add(digit)
			u.Func = func(current *driver.Row) commit.Decision { time.Sleep(d); return add(digit).Func(current) }
			return u
		}
		core := coretest.New()
		got := lineUp(t, core, func() {}, add('1'), taking(time.Second, '2'), taking(5*time.Millisecond, '3'), add('4'))
		if want := []string{"1", "1432", "143", "14"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
