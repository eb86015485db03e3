package row

import (
	"cmp"
	"fmt"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
)

// An Effect is what a write does to one key. Receipts store these strings.
type Effect string

// The effects.
const (
	Check  Effect = "" // nothing, but the write fails if the key has changed
	Store  Effect = "store"
	Delete Effect = "delete"
)

// A Change is what a caller wants done to one key.
type Change struct {
	Effect    Effect
	Value     Value         // only with Store
	ExpiresAt driver.Micros // only with Store
}

// A State is what a writer takes a key to hold.
type State struct {
	Key     driver.Key
	Version string      // empty: no row
	Row     *driver.Row // nil if it was not read
}

// StateOf returns the state of a row that was read.
func StateOf(r *driver.Row) State { return State{Key: r.Key, Version: r.Version, Row: r} }

// A Mutation takes one key from one exact state to the next. Every kind of write plans a list of them.
type Mutation struct {
	Key    driver.Key
	Effect Effect
	Before State
	After  driver.Row // it has no Version if the row stays as it is

	trailOp driver.TrailOp // how the store applies After.Trail
}

// Swap returns the mutation as a backend takes it.
func (m *Mutation) Swap() driver.Swap {
	return driver.Swap{Row: m.After, Expect: m.Before.Version, Check: !m.After.Exists(), Trail: m.trailOp}
}

// A Builder makes the mutations of one table. Its zero value is ready, and it is safe for concurrent use.
type Builder struct {
	settled settledIDs
}

// Mutate returns the mutation that carries out a change, under a new version.
// A check of a key with no row writes a tombstone, since there is nothing to lock.
func (b *Builder) Mutate(before State, change Change, now time.Time) (Mutation, error) {
	m := Mutation{Key: before.Key, Effect: change.Effect, Before: before, After: driver.Row{Key: before.Key}}
	var old stamp
	if before.Version != "" {
		var err error
		if old, err = parseVersion(before.Version); err != nil {
			return m, errs.New(nil, fmt.Errorf("the stored version %.64q is not one of Versa's; something else wrote this row", before.Version))
		}
		if change.Effect == Check {
			return m, nil
		}
	}
	m.After.Format, m.After.UpdatedAt = driver.Format, driver.MicrosOf(now)
	if change.Effect == Store {
		m.After.Value, m.After.Irregular, m.After.ExpiresAt = change.Value.Text, change.Value.Irregular, change.ExpiresAt
	}
	if m.After.Value == nil || m.After.ExpiresAt != 0 {
		m.After.PurgeAt = purgeTime(&m.After)
	}
	next := stamp{id: newWriteID(), expiresAt: m.After.ExpiresAt}
	next.position = b.extendTrail(&m, old.position, next.id, now)
	m.After.Version = next.version()
	return m, nil
}

// NewTombstone returns the tombstone that an insert would write under a key.
func NewTombstone(key driver.Key, now time.Time) driver.Row {
	m, _ := new(Builder).Mutate(State{Key: key}, Change{Effect: Delete}, now) // only a stored version can fail it
	return m.After
}

// Transplant returns the mutation that puts a row from another table in place of
// have. It keeps the version and the update time of want, and makes those that are
// missing. If want has no value it is a delete.
func (b *Builder) Transplant(have, want *driver.Row, now time.Time) (Mutation, error) {
	change := Change{Store, Value{want.Value, want.Irregular}, want.ExpiresAt}
	if want.Value == nil {
		change.Effect = Delete
	}
	m, err := b.Mutate(StateOf(have), change, now)
	if err != nil {
		return m, err
	}
	m.After.UpdatedAt = cmp.Or(want.UpdatedAt, m.After.UpdatedAt)
	if m.After.PurgeAt != 0 {
		m.After.PurgeAt = max(m.After.PurgeAt, purgeTime(&m.After))
	}
	if want.Version == "" {
		return m, nil
	}
	kept, err := parseVersion(want.Version)
	m.After.Version = want.Version
	m.After.Trail.Old, m.After.Trail.Current = refitTrail(have.Trail, kept.position)
	return m, err
}
