package request_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/coretest"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/retry"
)

func failing(core *coretest.Core, failures ...error) {
	core.Store.Before = func(string) (err error) {
		if len(failures) > 0 {
			err, failures = failures[0], failures[1:]
		}
		return err
	}
}

var (
	keys         = []driver.Key{coretest.Key("a")}
	errTransient = retry.Mark(errors.New("connection refused"), retry.NotApplied)
	errPermanent = retry.Mark(errors.New("no such table"), retry.Permanent)
	errBusy      = retry.Contended(errors.New("locked"))
)

func TestAReadIsRetriedAsItsFailureAllows(t *testing.T) {
	for name, c := range map[string]struct {
		failures []error
		want     error
		tally    request.Tally
	}{
		"a brief outage":   {[]error{errTransient, errTransient}, nil, request.Tally{Failures: 2}},
		"a long one":       {slices.Repeat([]error{errTransient}, 50), errs.ErrUnavailable, request.Tally{Failures: 12}},
		"a permanent one":  {[]error{errPermanent}, errPermanent, request.Tally{Failures: 1}},
		"a writer at work": {slices.Repeat([]error{errBusy}, 50), nil, request.Tally{Conflicts: 50}},
	} {
		synctest.Test(t, func(t *testing.T) {
			core := coretest.New()
			failing(core, c.failures...)
			call := core.Call(t.Context())
			if _, err := call.Read(keys, 0); !errors.Is(err, c.want) || call.Tally != c.tally {
				t.Errorf("%s: got %v and %+v", name, err, call.Tally)
			}
		})
	}
}

func TestAWriteIsSentOnce(t *testing.T) {
	core := coretest.New()
	failing(core, errTransient)
	applied, _, err := core.Call(t.Context()).Write([]driver.Swap{{Row: driver.Row{Key: keys[0], Version: "v"}}}, 0)
	if sent := core.Store.Requests(); applied || !errors.Is(err, errTransient) || sent != "write" {
		t.Errorf("got %v, %v after %q", applied, err, sent)
	}
}

func TestCloseWaitsForAWriteAndLetsOnlyItsSettlingThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := coretest.New()
		writing := core.Call(t.Context())
		if err := writing.Enter(); err != nil {
			t.Fatal(err)
		}
		var closed atomic.Bool
		go func() { core.Client.Close(); closed.Store(true) }()
		synctest.Wait()
		_, plain := core.Call(t.Context()).Read(keys, 0)
		_, settling := writing.Read(keys, request.Settling)
		if !errors.Is(plain, errs.ErrClosed) || settling != nil || closed.Load() {
			t.Errorf("a read got %v, a settling one %v, and Close has returned: %v", plain, settling, closed.Load())
		}
		writing.Leave()
		if synctest.Wait(); !closed.Load() {
			t.Error("Close has not returned")
		}
	})
}

func TestLostRacesEndWithTheContentionTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, start := coretest.New().Call(t.Context()), time.Now()
		immediate, err := call.LostRace(time.Millisecond, false)
		if !immediate || time.Since(start) != 0 {
			t.Error("the first loss was not followed at once")
		}
		for err == nil {
			_, err = call.LostRace(time.Millisecond, false)
		}
		if took := time.Since(start); !errors.Is(err, errs.ErrUnavailable) || took != 30*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestAReadOfNoKeysSendsNothing(t *testing.T) {
	core := coretest.New()
	rows, err := core.Call(t.Context()).Read(nil, 0)
	if sent := core.Store.Requests(); len(rows) != 0 || err != nil || sent != "" {
		t.Errorf("got %v, %v after %q", rows, err, sent)
	}
}
