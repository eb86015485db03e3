package versa

import (
	"fmt"
	"time"

	"github.com/versa-store/versa/driver"
)

// purgeDelay is how long a dead row outlives its expiry and its last write. It
// is far beyond any skew or delay allowed, so that a late request meets the row
// that refuses it.
const purgeDelay = time.Hour

// purgeTime returns when a tombstone, or a row that expires, may be removed.
func purgeTime(row *driver.Row) driver.Micros {
	return max(row.ExpiresAt, row.UpdatedAt) + driver.Micros(purgeDelay.Microseconds())
}

// A base is the exact state of a key that a swap expects.
type base struct {
	key     driver.Key
	version Version // empty: no row
	stamp   stamp
	trail   *driver.Trail // nil if the row was not read
}

// baseOf returns the base that a row which was read gives.
func baseOf(row *driver.Row) (base, error) {
	b := base{key: row.Key, version: Version(row.Version), trail: &row.Trail}
	if !row.Exists() {
		return b, nil
	}
	var err error
	if b.stamp, err = b.version.stamp(); err != nil {
		return b, failure(nil, fmt.Errorf("the stored version %.64q is not one of Versa's; something else wrote this row", row.Version))
	}
	return b, nil
}

// check returns the swap that holds the key to b. With no row there is nothing
// to lock, so it writes a tombstone.
func (e *engine) check(b base, now time.Time) driver.Swap {
	if b.version == "" {
		return e.swap(b, document{}, 0, now)
	}
	return driver.Swap{Row: driver.Row{Key: b.key}, Expect: string(b.version), Check: true}
}

// swap returns the swap that writes doc over b, under a new version.
func (e *engine) swap(b base, doc document, expires driver.Micros, now time.Time) driver.Swap {
	s := driver.Swap{Expect: string(b.version), Row: driver.Row{
		Key:       b.key,
		Format:    driver.Format,
		Value:     doc.text,
		Irregular: doc.irregular,
		UpdatedAt: driver.MicrosOf(now),
		ExpiresAt: expires,
	}}
	if doc.text == nil || expires != 0 {
		s.Row.PurgeAt = purgeTime(&s.Row)
	}
	next := stamp{id: newWriteID(), expires: expires}
	next.position = e.extendTrail(&s, b, next.id, now)
	s.Row.Version = string(next.version())
	return s
}

// extendTrail makes s add id to the trail of b, and returns the position after that.
func (e *engine) extendTrail(s *driver.Swap, b base, id writeID, now time.Time) (position trailPosition) {
	switch {
	case b.version == "":
		s.Row.Trail.Origin = id[:]
		return firstPosition(now)
	case b.trail == nil:
		s.Row.Trail.Current = id[:]
		position, s.Trail = b.stamp.position.next(now)
		return position
	}
	old, current := e.settled.prune(b.trail.Old), e.settled.prune(b.trail.Current)
	position = b.stamp.position
	position.length = uint8(min(len(current)/len(id), trailLength))
	position, op := position.next(now)
	if op == driver.RotateTrail {
		old, current = current, nil
	}
	s.Row.Trail.Old, s.Row.Trail.Current = old, append(current, id[:]...)
	return position
}

// recordOf returns a row as the user sees it: just the key, unless it is live.
func recordOf(row *driver.Row, now time.Time) Record {
	if !row.Live(driver.MicrosOf(now)) {
		return Record{Key: Key{row.Key.Partition, row.Key.ID}}
	}
	return writtenRecord(row)
}

// writtenRecord returns the record that a write made, even if it expired at once.
func writtenRecord(row *driver.Row) Record {
	rec := Record{Key: Key{row.Key.Partition, row.Key.ID}}
	if row.Value != nil {
		rec.Value, rec.Version = row.Value, Version(row.Version)
		rec.UpdatedAt, rec.ExpiresAt = row.UpdatedAt.Time(), row.ExpiresAt.Time()
	}
	return rec
}
