package row

import (
	"testing"
	"time"

	"github.com/versa-store/versa/driver"
)

var (
	theKey = driver.Key{Partition: "p", ID: "id"}
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	one    = Change{Effect: Store, Value: Value{Text: []byte(`1`)}}
)

// apply makes a change to r as a store would, having read it or knowing only its version.
func apply(t *testing.T, b *Builder, r *driver.Row, change Change, read bool, now time.Time) driver.Swap {
	t.Helper()
	before := State{Key: theKey, Version: r.Version}
	if read {
		before.Row = r
	}
	m, err := b.Mutate(before, change, now)
	if err != nil {
		t.Fatal(err)
	}
	s := m.Swap()
	*r = s.Apply(*r)
	return s
}

func TestWhatEachChangeLeaves(t *testing.T) {
	now, hour := driver.MicrosOf(start), driver.Micros(time.Hour.Microseconds())
	expiring := Change{Effect: Store, Value: one.Value, ExpiresAt: now + 5}
	for name, c := range map[string]struct {
		exists  bool
		change  Change
		check   bool
		value   string
		purgeAt driver.Micros
	}{
		"a store":              {true, one, false, `1`, 0},
		"a store that expires": {false, expiring, false, `1`, now + 5 + hour},
		"a delete":             {true, Change{Effect: Delete, ExpiresAt: 7}, false, ``, now + hour},
		"a check":              {true, Change{}, true, `1`, 0},
		"a check of no row":    {false, Change{}, false, ``, now + hour},
	} {
		var b Builder
		var r driver.Row
		if c.exists {
			apply(t, &b, &r, one, true, start)
		}
		old := r.Version
		s := apply(t, &b, &r, c.change, true, start)
		expiresAt, err := ExpiryOf(r.Version)
		if s.Check != c.check || s.Expect != old || (r.Version == old) != c.check || string(r.Value) != c.value || r.PurgeAt != c.purgeAt || expiresAt != r.ExpiresAt || err != nil {
			t.Errorf("%s made %+v, which leaves %+v: %v", name, s, r, err)
		}
	}
}

// The promise of the trail: whenever WouldShow says that an id must still be there, it is.
func TestATrailKeepsAnIDForAsLongAsItClaimsTo(t *testing.T) {
	for name, c := range map[string]struct {
		read  bool
		pause time.Duration
		reach int // how many later writes it outlasts
	}{
		"writers that read":   {true, 0, 127},
		"writers that do not": {false, 0, 127},
		"slow writers":        {true, time.Minute, 15},
	} {
		var r driver.Row
		insert := apply(t, new(Builder), &r, one, true, start)
		ours := apply(t, new(Builder), &r, one, true, start)
		for later := 1; later < 200; later++ {
			apply(t, new(Builder), &r, one, c.read, start.Add(time.Duration(later)*c.pause))
			if want := later <= c.reach; Shows(&r, &ours) != want || WouldShow(&r, &ours) != want || !Shows(&r, &insert) {
				t.Fatalf("%s: after %d writes, Shows is %v and WouldShow is %v", name, later, Shows(&r, &ours), WouldShow(&r, &ours))
			}
		}
	}
}

func TestForgottenIDsMakeRoomForOthers(t *testing.T) {
	var b Builder
	var r driver.Row
	apply(t, &b, &r, one, true, start)
	theirs := apply(t, new(Builder), &r, one, true, start)
	for range 1000 {
		b.Forget([]driver.Swap{apply(t, &b, &r, one, true, start)})
	}
	if ids := len(r.Trail.Current) / driver.WriteIDSize; ids != 2 || !Shows(&r, &theirs) {
		t.Errorf("the trail has %d ids, and theirs is among them: %v", ids, Shows(&r, &theirs))
	}
}

func TestAForeignVersionIsNeverOverwritten(t *testing.T) {
	if m, err := new(Builder).Mutate(StateOf(&driver.Row{Key: theKey, Version: "7"}), one, start); err == nil {
		t.Errorf("got %+v", m)
	}
}
