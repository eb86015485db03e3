package versa

import (
	"slices"

	"github.com/versa-store/versa/driver"
)

// A verdict is what the rows show of a write.
type verdict int

const (
	undecided  verdict = iota // not applied so far, but it may still be on its way
	applied                   // its id is in a trail
	notApplied                // it can never apply
	unknowable                // the trails no longer reach back to it
	lookAgain                 // another read will tell
)

func (d *delivery) readVerdict(results []driver.Result) ([]driver.Row, verdict, error) {
	for {
		rows, err := d.look(results)
		if err == nil && d.foundIn(rows) {
			rows, err = d.readDurable(rows)
			err = notDurable(err)
		}
		if err != nil {
			return nil, undecided, err
		}
		v := d.judge(rows)
		if v == undecided {
			v, err = d.fence(rows)
		}
		if v != lookAgain || err != nil {
			return rows, v, err
		}
		results = nil
	}
}

// look returns the rows of the swaps' keys: those that came with a refusal, or else a fresh read.
func (d *delivery) look(results []driver.Result) ([]driver.Row, error) {
	d.settling = true
	keys := make([]driver.Key, len(d.swaps))
	for i := range d.swaps {
		keys[i] = d.swaps[i].Row.Key
	}
	if results == nil || slices.ContainsFunc(results, func(r driver.Result) bool { return r.Current == nil }) {
		return d.read(keys, false)
	}
	rows := make([]driver.Row, len(results))
	for i, r := range results {
		rows[i] = *r.Current
		rows[i].Key = keys[i]
	}
	return rows, checkFormats(rows)
}

// foundIn reports whether any written key shows this write, which means that all were written.
func (d *delivery) foundIn(rows []driver.Row) bool {
	for i := range d.swaps {
		if s := &d.swaps[i]; !s.Check && idOf(s).isIn(rows[i].Trail) {
			return true
		}
	}
	return false
}

func (d *delivery) judge(rows []driver.Row) verdict {
	if d.foundIn(rows) {
		return applied
	}
	untouched, checkChanged := false, false
	for i := range d.swaps {
		s, row := &d.swaps[i], &rows[i]
		switch {
		case s.Check:
			checkChanged = checkChanged || row.Version != s.Expect
		case row.Version == s.Expect || d.blocksForNow(s, row):
			untouched = true
		case wouldShow(s, row):
			return notApplied
		}
	}
	switch {
	case !untouched:
		return unknowable
	case d.checkChanged:
		return notApplied
	case checkChanged && d.refused:
		// Until it has been refused, it may be committed and not yet show on its
		// own keys. And the rows are no snapshot: it may have come between the
		// reading of those and that change.
		d.checkChanged = true
		return lookAgain
	}
	return undecided
}

// wouldShow reports whether a row that has moved on would hold the id of s, had s been applied.
func wouldShow(s *driver.Swap, row *driver.Row) bool {
	if s.Expect == "" || !row.Exists() {
		return true // a row keeps its inserter's id for life, and outlives its last write by an hour
	}
	ours, _ := Version(s.Row.Version).stamp()
	theirs, err := Version(row.Version).stamp()
	return err == nil && theirs.position.keeps(ours.position)
}

// blocksForNow reports whether s inserts over a dead row that may be purged
// before a late copy of s arrives, and so let it in after all.
func (d *delivery) blocksForNow(s *driver.Swap, row *driver.Row) bool {
	return s.Expect == "" && row.PurgeAt.Reached(driver.MicrosOf(d.now().Add(lateArrival)))
}

// fence renews a dead row that blocks an insert only for now, so that it does so
// for good. Whether this write or another renews it makes no difference.
func (d *delivery) fence(rows []driver.Row) (verdict, error) {
	for i := range d.swaps {
		if !d.blocksForNow(&d.swaps[i], &rows[i]) {
			continue
		}
		b, err := baseOf(&rows[i])
		if err != nil {
			return undecided, err
		}
		results, err := d.sendWrite([]driver.Swap{d.swap(b, document{}, 0, d.now())})
		if err == nil && results[0].Outcome == driver.Applied {
			return lookAgain, nil
		}
		if err == nil {
			err = errNoEffectSeen
		}
		return lookAgain, d.pause(err)
	}
	return undecided, nil
}
