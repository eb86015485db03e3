package versa

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/versa-store/versa/driver"
)

// Transact runs fn, which reads and writes records of one partition through tx,
// and commits its writes if nothing that it read has changed. If something has,
// fn runs again, even if it failed, since it may have failed on a mix of old and
// new values. Otherwise its error is returned as it is, with nothing written.
//
// fn may name up to 99 records. It should have no effects but those on tx.
//
// With an [IdempotencyKey], a repeated call writes nothing and returns nil. It
// runs fn once more, on the values that the first call read, only to see that
// it names the same records: if not, the result is [ErrKeyReused]. So choose
// new IDs before the call, or derive them from the idempotency key or [Tx.Now].
// Values past the first 64 KiB are not kept, so there fn sees today's.
func Transact(ctx context.Context, r Repository, partition string, fn func(tx *Tx) error, opts ...WriteOption) error {
	return r.view().do(ctx, OpTransact, Key{Partition: partition}, func(c *call) error {
		options := gatherWriteOptions(opts)
		if err := validateName("partition", partition, MaxKeyBytes); err != nil {
			return err
		}
		if fn == nil {
			return invalidf("the function is nil")
		}
		if options.err != nil {
			return options.err
		}
		c.expectReceipt(options.idempotencyKey, nil)
		return c.contend(func(*lostRace) error {
			tx := &Tx{call: c, now: driver.MicrosOf(c.now()), expiry: options.expiry, entries: map[string]*txEntry{}}
			return tx.round(fn)
		})
	})
}

// A Tx is one run of a [Transact] function. It sees its own writes, which have
// no Version until they are committed. It is safe for concurrent use.
type Tx struct {
	mu      sync.Mutex
	call    *call
	now     driver.Micros // set before the function runs
	expiry  expiry        // for writes that give none
	entries map[string]*txEntry
	order   []*txEntry
	replay  *replay // in a repeated call, where reads come from
	broken  error   // a failure that dooms this run, whatever the function makes of it
}

// A txEntry is a record that a Tx has named.
type txEntry struct {
	id      string
	row     *driver.Row // nil until it is read
	first   Record      // the row as it was read
	seen    bool        // the function depends on the row
	effect  effect
	doc     document
	expires driver.Micros
}

func (e *txEntry) written() bool { return e.effect != checks }

var errTxOver = invalidf("the Tx is used after its function has returned")

// Get returns a record, or ErrNotFound.
func (tx *Tx) Get(id string) (rec Record, err error) {
	err = tx.do(OpGet, id, func(e *txEntry) error {
		found, err := tx.current(e)
		if err == nil && found.Value == nil {
			return failure(ErrNotFound, nil)
		}
		rec = found
		return err
	})
	return rec, err
}

// GetMany returns the records found, in the order asked, with one request.
func (tx *Tx) GetMany(ids ...string) (found []Record, err error) {
	if err := tx.prefetch(ids); err != nil {
		return nil, describe(err, OpGetMany, tx.call.Key)
	}
	for _, id := range ids {
		if rec, err := tx.Get(id); err == nil {
			found = append(found, rec)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return found, nil
}

// Create stores a new record, or returns ErrExists.
func (tx *Tx) Create(id string, value []byte, opts ...WriteOption) error {
	return tx.do(OpCreate, id, func(e *txEntry) error {
		current, err := tx.current(e)
		if err != nil {
			return err
		}
		if current.Value != nil {
			return failure(ErrExists, nil)
		}
		return tx.store(e, value, opts, 0)
	})
}

// Replace overwrites a record and keeps its expiry, or returns ErrNotFound.
func (tx *Tx) Replace(id string, value []byte, opts ...WriteOption) error {
	return tx.do(OpReplace, id, func(e *txEntry) error {
		current, err := tx.current(e)
		if err != nil {
			return err
		}
		if current.Value == nil {
			return failure(ErrNotFound, nil)
		}
		return tx.store(e, value, opts, driver.MicrosOf(current.ExpiresAt))
	})
}

// Put stores a record, whatever is there, and sets its expiry anew.
func (tx *Tx) Put(id string, value []byte, opts ...WriteOption) error {
	return tx.do(OpPut, id, func(e *txEntry) error { return tx.store(e, value, opts, 0) })
}

// Delete removes whatever is there, or nothing.
func (tx *Tx) Delete(id string) error {
	return tx.do(OpDelete, id, func(e *txEntry) error {
		e.effect, e.doc, e.expires = deletes, document{}, 0
		return nil
	})
}

// Partition returns the partition that the transaction works in.
func (tx *Tx) Partition() string { return tx.call.Key.Partition }

// Now returns the time at which this run of the function began, by the repository's
// clock, in UTC and to the microsecond. In a repeat under an [IdempotencyKey] it
// returns what it did in the run that was committed, so it is safe to put in an ID.
func (tx *Tx) Now() time.Time { return tx.now.Time() }

// do runs one step. Any failure but an answer about the record dooms the run,
// so that a function which ignores it cannot commit half of its work.
func (tx *Tx) do(op Operation, id string, step func(*txEntry) error) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	e, err := tx.entry(id)
	if err == nil {
		err = step(e)
	}
	err = describe(err, op, Key{tx.Partition(), id})
	if err != nil && tx.broken == nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrExists) {
		tx.broken = err
	}
	return err
}

func (tx *Tx) entry(id string) (*txEntry, error) {
	if tx.broken != nil {
		return nil, tx.broken
	}
	if e, ok := tx.entries[id]; ok {
		return e, nil
	}
	if err := validateName("ID", id, MaxKeyBytes); err != nil {
		return nil, err
	}
	if len(tx.order) == MaxCommitOps {
		return nil, tooLargef("the transaction names more than %d records", MaxCommitOps)
	}
	e := &txEntry{id: id}
	tx.entries[id], tx.order = e, append(tx.order, e)
	return e, nil
}

func (tx *Tx) prefetch(ids []string) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.broken != nil {
		return tx.broken
	}
	var wanted []*txEntry
	for _, id := range ids {
		e, err := tx.entry(id)
		if err != nil {
			return nil // the Get that follows reports it
		}
		if !e.written() && !slices.Contains(wanted, e) {
			wanted = append(wanted, e)
		}
	}
	tx.broken = tx.load(wanted)
	return tx.broken
}

// load reads the entries that have not been read.
func (tx *Tx) load(entries []*txEntry) error {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *txEntry) bool { return e.row != nil })
	if len(entries) == 0 {
		return nil
	}
	if tx.replay != nil {
		return tx.recall(entries)
	}
	return tx.read(entries)
}

func (tx *Tx) read(entries []*txEntry) error {
	rows, err := tx.call.read(tx.keysOf(entries), false)
	if err != nil {
		return err
	}
	now := tx.call.now()
	for i, e := range entries {
		e.row, e.first = &rows[i], recordOf(&rows[i], now)
	}
	return nil
}

func (tx *Tx) keysOf(entries []*txEntry) []driver.Key {
	keys := make([]driver.Key, len(entries))
	for i, e := range entries {
		keys[i] = tx.call.storedKey(Key{tx.Partition(), e.id})
	}
	return keys
}

// current returns a record as the function should see it now. It has no Value if it is absent.
func (tx *Tx) current(e *txEntry) (Record, error) {
	if e.written() {
		return Record{Key: Key{tx.Partition(), e.id}, Value: bytes.Clone(e.doc.text), ExpiresAt: e.expires.Time()}, nil
	}
	if err := tx.load([]*txEntry{e}); err != nil {
		return Record{}, err
	}
	e.seen = true
	rec := e.first
	rec.Value = bytes.Clone(rec.Value)
	return rec, nil
}

func (tx *Tx) store(e *txEntry, value []byte, opts []WriteOption, keptExpiry driver.Micros) error {
	options := gatherPartOptions(opts)
	if options.err != nil {
		return options.err
	}
	doc, err := parseDocument(value, tx.call.maxValueBytes)
	if err != nil {
		return err
	}
	doc.text = bytes.Clone(doc.text)
	e.effect, e.doc = stores, doc
	e.expires = options.expiry.or(tx.expiry).deadline(tx.call.now(), keptExpiry)
	return nil
}
