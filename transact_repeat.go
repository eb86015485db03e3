package versa

import (
	"cmp"
	"errors"

	"github.com/versa-store/versa/driver"
)

// maxScriptBytes bounds the values that a script keeps.
const maxScriptBytes = 64 << 10

// A script is what a Transact named and saw, kept in its receipt by the digest
// of each ID. The records have changed since, so only on these values can its
// function be expected to name the same ones again.
type script map[string]scriptStep

// A scriptStep has a Version if the function saw a live record, and its Value if there was room.
type scriptStep struct {
	Effect    effect        `json:"effect,omitempty"`
	Value     []byte        `json:"value,omitempty"`
	Version   Version       `json:"version,omitempty"`
	UpdatedAt driver.Micros `json:"updatedAt,omitempty"`
	ExpiresAt driver.Micros `json:"expiresAt,omitempty"`
}

func scriptOf(entries []*txEntry) script {
	s, room := script{}, maxScriptBytes
	for _, e := range entries {
		step := scriptStep{Effect: e.effect}
		if rec := e.first; e.seen {
			step.Version, step.UpdatedAt, step.ExpiresAt = rec.Version, driver.MicrosOf(rec.UpdatedAt), driver.MicrosOf(rec.ExpiresAt)
			if len(rec.Value) <= room {
				step.Value, room = rec.Value, room-len(rec.Value)
			}
		}
		s[digest(e.id)] = step
	}
	return s
}

// A replay runs a function on a script.
type replay struct {
	script
	strayed bool  // it was given a value that has changed since
	err     error // why a value could not be read
}

var errOtherRecords = failure(ErrKeyReused, errors.New("a function names the same records again only if its IDs hold nothing random, and no time but Tx.Now"))

// checkRepeat tells a true repeat of the call that left the receipt from a reuse
// of its key. A repeat names only the same records, and if it runs to its end on
// the same values, does the same to each.
func (tx *Tx) checkRepeat(fn func(*Tx) error) error {
	body, err := tx.call.receipt.open()
	if err != nil {
		return err
	}
	tx.replay = &replay{script: body.script}
	tx.now = cmp.Or(body.now, tx.call.receipt.row.UpdatedAt) // not every stored receipt has the time
	exact := tx.run(fn) == nil && !tx.replay.strayed
	for _, e := range tx.order {
		if step, named := body.script[digest(e.id)]; !named || (exact && step.Effect != e.effect) {
			return errOtherRecords
		}
	}
	if exact && len(tx.order) != len(body.script) {
		return errOtherRecords
	}
	return tx.replay.err
}

// recall gives entries the values that the first call saw, or where the script had no room, today's.
func (tx *Tx) recall(entries []*txEntry) error {
	r := tx.replay
	for _, e := range entries {
		step := r.script[digest(e.id)]
		if step.Value != nil || step.Version == "" {
			e.row = new(driver.Row)
			e.first = Record{Key{tx.Partition(), e.id}, step.Value, step.Version, step.UpdatedAt.Time(), step.ExpiresAt.Time()}
			continue
		}
		if r.err = tx.read([]*txEntry{e}); r.err != nil {
			return r.err
		}
		r.strayed = r.strayed || e.first.Version != step.Version
	}
	return nil
}
