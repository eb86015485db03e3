package commit

import (
	"errors"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/message"
	"github.com/versa-store/versa/internal/row"
)

// A Condition is what an [Op] requires of its record.
type Condition uint8

// The conditions.
const (
	Any       Condition = iota
	Absent              // or the Op fails with ErrExists
	AtVersion           // or it fails with ErrConflict
)

// An Op is a validated operation on one record, or else a message to add.
type Op struct {
	Message *message.New // if set, nothing else is

	Key       driver.Key
	Effect    row.Effect
	Value     row.Value
	Expiry    row.Expiry
	Condition Condition
	Version   string        // with AtVersion
	ExpiresAt driver.Micros // of the record at Version
}

func keysOf(ops []Op) []driver.Key {
	keys := make([]driver.Key, len(ops))
	for i := range ops {
		keys[i] = ops[i].Key
	}
	return keys
}

// Commit applies ops, whose keys are distinct, all or none. It returns the version of each key
// afterwards, which is empty for an absent record or a message. A conflict says which Op met it.
func (w *Writer) Commit(ops []Op) ([]string, error) {
	if !slices.ContainsFunc(ops, func(op Op) bool { return op.Message != nil }) {
		return w.commitOps(ops, nil)
	}
	var onRecords []Op
	var places []int // of those in ops
	var added []message.New
	for i, op := range ops {
		if op.Message != nil {
			added = append(added, *op.Message)
		} else {
			onRecords, places = append(onRecords, op), append(places, i)
		}
	}
	stored, err := w.commitOps(onRecords, added)
	if f, ok := errs.As(err); ok && f.Index >= 0 {
		return nil, errs.At(err, places[f.Index], f.Key)
	} else if err != nil {
		return nil, err
	}
	versions := make([]string, len(ops))
	for i, version := range stored {
		versions[places[i]] = version
	}
	return versions, nil
}

func (w *Writer) commitOps(ops []Op, added []message.New) (versions []string, err error) {
	w.identify(ops, added)
	err = w.Contend(func() (err error) {
		versions, err = w.tryOps(ops, added)
		return err
	})
	return versions, err
}

// tryOps plays one round. The first needs no read if every Op says what it expects.
func (w *Writer) tryOps(ops []Op, added []message.New) (_ []string, err error) {
	var rows []driver.Row
	if w.lost || slices.ContainsFunc(ops, func(op Op) bool { return op.Condition == Any }) {
		if rows, _, err = w.read(keysOf(ops)); err != nil {
			return nil, err
		}
	}
	if w.isRepeat() {
		first, err := w.firstResult()
		return first.Versions, err
	}
	plan, err := w.planOps(ops, rows)
	if err != nil {
		return nil, w.unlessRepeat(err)
	}
	plan.Messages.Added = added
	if err = w.Apply(plan); rows != nil {
		err = w.countLoss(err) // without a read, a refusal is the caller's conflict and no race
	}
	if err != nil {
		return nil, err
	}
	return plan.Result.Versions, nil
}

// planOps takes nil for rows if they were not read.
func (w *Writer) planOps(ops []Op, rows []driver.Row) (Plan, error) {
	plan := Plan{Mutations: make([]row.Mutation, len(ops)), Result: Result{Versions: make([]string, len(ops))}}
	now := w.Table.Now()
	for i := range ops {
		op := &ops[i]
		var before row.State
		// Only a refusal proves a conflict, since a plain read may come from a replica
		// that lags. So the first round takes the caller's word over such a read.
		if rows != nil && (w.lost || op.conflictWith(&rows[i], now) == nil) {
			before = row.StateOf(&rows[i])
		} else {
			before = w.Table.stateAt(op.Key, op.Version)
		}
		err := op.conflictWith(before.Row, now)
		if !w.lost && i > 0 && errors.Is(err, errs.ErrConflict) {
			return Plan{}, ErrLostRace // its version has expired, but an earlier Op may fail too
		}
		if err == nil {
			change := row.Change{Effect: op.Effect, Value: op.Value, ExpiresAt: op.Expiry.Deadline(now, op.ExpiresAt)}
			plan.Mutations[i], err = w.Table.Rows.Mutate(before, change, now)
		}
		switch {
		case err != nil:
			return Plan{}, errs.At(err, i, op.Key)
		case op.Effect == row.Store:
			plan.Result.Versions[i] = plan.Mutations[i].After.Version
		case op.Effect == row.Check:
			plan.Result.Versions[i] = op.Version
		}
	}
	return plan, nil
}

// conflictWith returns why a row fails the Op's condition. Without a row, only an expired version does.
func (op *Op) conflictWith(r *driver.Row, now time.Time) error {
	switch at := driver.MicrosOf(now); {
	case op.Condition == AtVersion && (op.ExpiresAt.Reached(at) || r != nil && (r.Version != op.Version || !r.Live(at))):
		return errs.New(errs.ErrConflict, nil)
	case op.Condition == Absent && r != nil && r.Live(at):
		return errs.New(errs.ErrExists, nil)
	}
	return nil
}
