package settle

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
	"github.com/versa-store/versa/retry"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func swapOver(r driver.Row, effect row.Effect, now time.Time) driver.Swap {
	m, err := new(row.Builder).Mutate(row.StateOf(&r), row.Change{Effect: effect, Value: row.Value{Text: []byte(`1`)}}, now)
	if err != nil {
		panic(err)
	}
	return m.Swap()
}

// overwritten returns r after so many writes by others.
func overwritten(r driver.Row, times int) driver.Row {
	for range times {
		s := swapOver(r, row.Store, start)
		r = s.Apply(r)
	}
	return r
}

func TestJudge(t *testing.T) {
	var none driver.Row
	base := overwritten(none, 1)
	insert, replace, check := swapOver(none, row.Store, start), swapOver(base, row.Store, start), swapOver(base, row.Check, start)
	freshTombstone, oldTombstone := swapOver(none, row.Delete, start).Row, swapOver(none, row.Delete, start.Add(-30*time.Minute)).Row
	type (
		swaps = []driver.Swap
		rows  = []driver.Row
	)
	for name, c := range map[string]struct {
		swaps swaps
		rows  rows
		want  Verdict
	}{
		"untouched":                           {swaps{replace}, rows{base}, Pending},
		"applied":                             {swaps{replace}, rows{replace.Apply(base)}, Applied},
		"applied and overwritten":             {swaps{replace}, rows{overwritten(replace.Apply(base), 127)}, Applied},
		"applied and pushed off the trail":    {swaps{replace}, rows{overwritten(replace.Apply(base), 128)}, Unknowable},
		"another got in first":                {swaps{replace}, rows{overwritten(base, 128)}, NotApplied},
		"another got in first, long ago":      {swaps{replace}, rows{overwritten(base, 129)}, Unknowable},
		"its row is purged":                   {swaps{replace}, rows{none}, NotApplied},
		"an insert on its way":                {swaps{insert}, rows{none}, Pending},
		"an insert, however long ago":         {swaps{insert}, rows{overwritten(insert.Apply(none), 500)}, Applied},
		"another's insert":                    {swaps{insert}, rows{overwritten(none, 500)}, NotApplied},
		"an insert over a fresh tombstone":    {swaps{insert}, rows{freshTombstone}, NotApplied},
		"an insert over one soon to be gone":  {swaps{insert}, rows{oldTombstone}, Pending},
		"one key shows it, one is stale":      {swaps{replace, insert}, rows{base, insert.Apply(none)}, Applied},
		"one key shows it, one has moved far": {swaps{replace, insert}, rows{overwritten(base, 500), insert.Apply(none)}, Applied},
		"a checked key has changed":           {swaps{insert, check}, rows{none, overwritten(base, 1)}, CheckMoved},
		"it changed after the write":          {swaps{insert, check}, rows{insert.Apply(none), overwritten(base, 1)}, Applied},
	} {
		if got := Judge(c.swaps, c.rows, start); got != c.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, c.want)
		}
	}
}

// A server holds one row. Each write meets the next of its faults, and passes when none is left.
type server struct {
	row      driver.Row
	faults   []fault
	standby  bool // its plain reads are provisional
	now      time.Time
	requests []string
}

type fault struct {
	applies bool
	takes   time.Duration
	err     error // nil: the reply is a refusal
}

func (s *server) Read(_ []driver.Key, mode request.Mode) ([]driver.Row, error) {
	r, kind := s.row, "durable read"
	if mode&request.Durable == 0 {
		r.Provisional, kind = s.standby, "read"
	}
	s.requests = append(s.requests, kind)
	return []driver.Row{r}, nil
}

func (s *server) Write(swaps []driver.Swap, _ request.Mode) (bool, []driver.Row, error) {
	s.requests = append(s.requests, "write")
	f, passes := fault{applies: true}, len(s.faults) == 0
	if !passes {
		f, s.faults = s.faults[0], s.faults[1:]
	}
	applied := f.applies && swaps[0].Expect == s.row.Version
	if s.now = s.now.Add(f.takes); applied {
		s.row = swaps[0].Apply(s.row)
	}
	return applied && passes, nil, f.err
}

func (s *server) Pause(error, request.Mode) error { return nil }

func TestDeliver(t *testing.T) {
	lost, refused := errors.New("lost"), retry.Mark(errors.New("refused"), retry.NotApplied)
	for name, c := range map[string]struct {
		server   server
		settled  bool
		err      error
		requests []string
	}{
		"no fault":             {server{}, false, nil, []string{"write"}},
		"a refused connection": {server{faults: []fault{{err: refused}}}, false, nil, []string{"write", "write"}},
		"a lost reply":         {server{faults: []fault{{applies: true, err: lost}}}, true, nil, []string{"write", "read"}},
		"a lost request":       {server{faults: []fault{{err: lost}}}, false, nil, []string{"write", "read", "write"}},
		"a doubled request":    {server{faults: []fault{{applies: true}}}, true, nil, []string{"write", "read"}},
		"a freeze":             {server{faults: []fault{{takes: time.Hour, err: lost}}}, false, errs.ErrOutcomeUnknown, []string{"write", "read"}},
		"a standby":            {server{faults: []fault{{applies: true, err: lost}}, standby: true}, true, nil, []string{"write", "read", "durable read"}},
	} {
		s := &c.server
		s.now = start
		settler := Settler{Rows: new(row.Builder), Now: func() time.Time { return s.now }}
		outcome, err := settler.Deliver(s, []driver.Swap{swapOver(s.row, row.Store, start)})
		if !errors.Is(err, c.err) || outcome.RefusedBy != nil || outcome.Settled != c.settled || !slices.Equal(s.requests, c.requests) || s.row.Exists() != (err == nil) {
			t.Errorf("%s: got %+v and %v after %q", name, outcome, err, s.requests)
		}
	}
}
