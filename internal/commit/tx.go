package commit

import (
	"errors"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/row"
)

// A Tx is one run of a transaction's function. It keeps the function's reads and
// writes in memory, and then commits the writes on condition that no key which it
// named has changed. It is not safe for concurrent use.
type Tx struct {
	writer *Writer
	now    driver.Micros
	byKey  map[driver.Key]*txKey
	keys   []*txKey // in the order in which they were named
	repeat *repeat  // in a repeated call, where reads come from
}

// A txKey is a key in a transaction's read set, its write set, or both.
type txKey struct {
	key     driver.Key
	stored  *driver.Row // nil until it is read
	record  driver.Row  // stored, as the function sees it
	seen    bool        // the function depends on it
	change  row.Change
	written string // the version that a store was given
}

func (k *txKey) changed() bool { return k.change.Effect != row.Check }

// Transact runs fn and commits its writes, again and again until nothing that it read has changed meanwhile.
func (w *Writer) Transact(fn func(*Tx) error) error {
	w.identify()
	return w.Contend(func() error {
		if err := w.readReceipt(); err != nil {
			return err
		}
		tx := &Tx{writer: w, now: driver.MicrosOf(w.Table.Now()), byKey: map[driver.Key]*txKey{}}
		if w.isRepeat() {
			return tx.checkRepeat(fn)
		}
		return tx.finish(fn(tx))
	})
}

// Now returns when this run began or, in a repeat, the run that was committed.
func (tx *Tx) Now() driver.Micros { return tx.now }

// Get returns a record as the function should see it. It has no Value if it is
// absent, and no Version if the function has written it. The Value must not be changed.
func (tx *Tx) Get(key driver.Key) (driver.Row, error) {
	k, err := tx.name(key)
	if err != nil {
		return driver.Row{}, err
	}
	if k.changed() {
		return driver.Row{Key: key, Value: k.change.Value.Text, ExpiresAt: k.change.ExpiresAt}, nil
	}
	if err := tx.load([]*txKey{k}); err != nil {
		return driver.Row{}, err
	}
	k.seen = true
	return k.record, nil
}

// Written returns the version of a record that the transaction stored, once that has been committed. It is empty for any other.
func (tx *Tx) Written(key driver.Key) string {
	if k, ok := tx.byKey[key]; ok {
		return k.written
	}
	return ""
}

// Prefetch reads keys in one request. It stops at any that is one too many, which Get will report.
func (tx *Tx) Prefetch(keys []driver.Key) error {
	var wanted []*txKey
	for _, key := range keys {
		if k, err := tx.name(key); err != nil {
			return nil
		} else if !k.changed() && !slices.Contains(wanted, k) {
			wanted = append(wanted, k)
		}
	}
	return tx.load(wanted)
}

// Set records a store or a delete. It keeps the change's Value.
func (tx *Tx) Set(key driver.Key, change row.Change) error {
	k, err := tx.name(key)
	if err == nil {
		k.change = change
	}
	return err
}

func (tx *Tx) name(key driver.Key) (*txKey, error) {
	if k, ok := tx.byKey[key]; ok {
		return k, nil
	}
	if len(tx.keys) == MaxKeys {
		return nil, errs.TooLargef("the transaction names more than %d records", MaxKeys)
	}
	k := &txKey{key: key}
	tx.byKey[key], tx.keys = k, append(tx.keys, k)
	return k, nil
}

// load reads those of keys that have not been read.
func (tx *Tx) load(keys []*txKey) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(k *txKey) bool { return k.stored != nil })
	switch {
	case len(keys) == 0:
		return nil
	case tx.repeat != nil:
		return tx.recall(keys)
	}
	return tx.read(keys)
}

func (tx *Tx) read(keys []*txKey) error {
	stored := make([]driver.Key, len(keys))
	for i, k := range keys {
		stored[i] = k.key
	}
	rows, err := tx.writer.Call.Read(stored, tx.writer.mode)
	if err != nil {
		return err
	}
	now := tx.writer.Table.Now()
	for i, k := range keys {
		k.stored, k.record = &rows[i], row.Visible(&rows[i], now)
	}
	return nil
}

// finish ends the round, now that the function has returned err.
func (tx *Tx) finish(err error) error {
	w := tx.writer
	if errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed) {
		return err
	}
	if err == nil {
		err = w.Table.CheckSize(tx.size())
	}
	if err == nil && (w.Idempotent() || slices.ContainsFunc(tx.keys, (*txKey).changed)) {
		plan, err := tx.plan()
		if err != nil {
			return err
		}
		return w.countLoss(w.Apply(plan))
	}
	// Even a failure counts only if the function did not see a mix of old and new values.
	if confirmErr := w.confirm(tx.readSet(), true, err); confirmErr != nil || err == nil {
		return confirmErr
	}
	return w.unlessRepeat(err)
}

func (tx *Tx) size() (bytes int) {
	for _, k := range tx.keys {
		bytes += len(k.change.Value.Text)
	}
	return bytes
}

func (tx *Tx) readSet() (rows []driver.Row) {
	for _, k := range tx.keys {
		if k.seen {
			rows = append(rows, *k.stored)
		}
	}
	return rows
}

// plan first reads the keys that the function wrote without reading.
func (tx *Tx) plan() (plan Plan, err error) {
	if err := tx.load(tx.keys); err != nil {
		return plan, err
	}
	table := tx.writer.Table
	plan.Mutations = make([]row.Mutation, len(tx.keys))
	now := table.Now()
	for i, k := range tx.keys {
		if plan.Mutations[i], err = table.Rows.Mutate(row.StateOf(k.stored), k.change, now); err != nil {
			return plan, err
		}
		if k.change.Effect == row.Store {
			k.written = plan.Mutations[i].After.Version
		}
	}
	if tx.writer.Idempotent() {
		plan.Result.tx = tx.record()
	}
	return plan, nil
}
