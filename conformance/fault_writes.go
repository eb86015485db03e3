package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
)

// The numbers that records hold. Each tells who wrote it; zero stands for no record.
const (
	faultSeeded      = 10
	faultWritten     = 20
	faultOverwritten = 50
	faultRecreated   = 70
)

// A faultState is what the contract says that a case's records hold.
type faultState struct {
	main, side int
	moved      bool // main is no longer at the version that it was seeded with
	guardMoved bool
}

// A faultWrite is one kind of write, with a model of it.
type faultWrite struct {
	name  string
	seed  func(*faultCase) // nil: the key is new
	send  func(*faultCase, context.Context, versa.Repository) (versa.Version, error)
	model func(*faultState) error

	refusals   int  // writes that are refused before the one that applies
	guarded    bool // it also depends on a record that it does not write
	idempotent bool
	spanning   bool // side and guard are each in a partition of their own
}

func faultWrites() []faultWrite {
	live := (*faultCase).seedLive
	return []faultWrite{
		{name: "Create", send: (*faultCase).sendCreate, model: (*faultState).create},
		{name: "Create over a tombstone", seed: (*faultCase).seedTombstone, send: (*faultCase).sendCreate, model: (*faultState).create, refusals: 1},
		{name: "Replace", seed: live, send: (*faultCase).sendReplace, model: (*faultState).replace},
		{name: "Put", seed: live, send: (*faultCase).sendPut, model: (*faultState).put},
		{name: "Put of a new key", send: (*faultCase).sendPut, model: (*faultState).put},
		{name: "Update", seed: live, send: (*faultCase).sendUpdate, model: (*faultState).update},
		{name: "Update of a new key", send: (*faultCase).sendUpdate, model: (*faultState).update},
		{name: "Delete", seed: live, send: (*faultCase).sendDelete, model: (*faultState).delete},
		{name: "DeleteAny", seed: live, send: (*faultCase).sendDeleteAny, model: (*faultState).deleteAny},
		{name: "Commit", seed: live, send: (*faultCase).sendCommit, model: (*faultState).commit, guarded: true},
		{name: "Transact", seed: live, send: (*faultCase).sendTransact, model: (*faultState).transact, guarded: true},
		{name: "Create with an idempotency key", send: (*faultCase).sendCreate, model: (*faultState).create, idempotent: true},
		{name: "Replace with an idempotency key", seed: live, send: (*faultCase).sendReplace, model: (*faultState).replace, idempotent: true},
		{name: "Delete with an idempotency key", seed: live, send: (*faultCase).sendDelete, model: (*faultState).delete, idempotent: true},
		{name: "Update with an idempotency key", seed: live, send: (*faultCase).sendUpdate, model: (*faultState).update, idempotent: true},
		{name: "Commit with an idempotency key", seed: live, send: (*faultCase).sendCommit, model: (*faultState).commit, guarded: true, idempotent: true},
		{name: "Transact with an idempotency key", seed: live, send: (*faultCase).sendTransact, model: (*faultState).transact, guarded: true, idempotent: true},
	}
}

// faultSpanningWrites returns each write of several records again, across partitions.
func faultSpanningWrites() (writes []faultWrite) {
	for _, w := range faultWrites() {
		if w.guarded {
			w.name, w.spanning = w.name+" across partitions", true
			writes = append(writes, w)
		}
	}
	return writes
}

func faultAllWrites() []faultWrite { return slices.Concat(faultWrites(), faultSpanningWrites()) }

func faultWriteNamed(name string) faultWrite {
	writes := faultAllWrites()
	return writes[slices.IndexFunc(writes, func(w faultWrite) bool { return w.name == name })]
}

func (s *faultState) create() error {
	if s.main != 0 {
		return versa.ErrExists
	}
	return s.put()
}

func (s *faultState) replace() error {
	if s.moved {
		return versa.ErrConflict
	}
	return s.put()
}

func (s *faultState) delete() error {
	if s.moved {
		return versa.ErrConflict
	}
	return s.deleteAny()
}

func (s *faultState) commit() error {
	if s.moved || s.guardMoved {
		return versa.ErrConflict
	}
	s.side++
	return s.put()
}

func (s *faultState) put() error       { s.main = faultWritten; return nil }
func (s *faultState) update() error    { s.main++; return nil }
func (s *faultState) deleteAny() error { s.main = 0; return nil }
func (s *faultState) transact() error  { s.main++; s.side++; return nil }

// A faultCase is one write to records of its own, and what should come of it.
type faultCase struct {
	*faultRig
	write                  faultWrite
	main, side, guard, gap versa.Key
	options                []versa.WriteOption // for whatever stores main

	seeded, guardVersion versa.Version
	want                 faultState
	wantVersion          versa.Version // of main, if it is known

	version versa.Version // what the write returned
	err     error
}

// eachWrite runs check on a new case of every kind of write.
func (r *faultRig) eachWrite(check func(*faultCase), opts ...versa.WriteOption) {
	for _, w := range faultAllWrites() {
		about(w.name, func() { check(r.newCase(w, opts...)) })
	}
}

func (r *faultRig) newCase(w faultWrite, opts ...versa.WriteOption) *faultCase {
	n := strconv.FormatInt(r.cases.Add(1), 10)
	c := &faultCase{faultRig: r, write: w, options: opts}
	c.main, c.side, c.guard, c.gap = r.key("main"+n), r.key("side"+n), r.key("guard"+n), r.key("gap"+n)
	if w.spanning {
		c.side.Partition, c.guard.Partition = r.partition+"/side", r.partition+"/guard"
	}
	if w.seed != nil {
		w.seed(c)
	}
	if w.guarded {
		c.guardVersion = must(r.direct.Create(r.ctx, c.guard, number(1)))
	}
	return c
}

func (c *faultCase) seedLive() {
	c.seeded = must(c.direct.Create(c.ctx, c.main, number(faultSeeded), c.options...))
	c.want.main, c.wantVersion = faultSeeded, c.seeded
}

func (c *faultCase) seedTombstone() {
	c.seedLive()
	ok(c.direct.Delete(c.ctx, c.main, c.seeded))
	c.want.main, c.wantVersion = 0, ""
}

func (c *faultCase) writeOptions() []versa.WriteOption {
	return slices.Concat(c.options, c.idempotencyKey())
}

func (c *faultCase) idempotencyKey() []versa.WriteOption {
	if c.write.idempotent {
		return []versa.WriteOption{versa.IdempotencyKey(c.main.ID)}
	}
	return nil
}

func (c *faultCase) sendCreate(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	return repo.Create(ctx, c.main, number(faultWritten), c.writeOptions()...)
}

func (c *faultCase) sendReplace(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	return repo.Replace(ctx, c.main, number(faultWritten), c.seeded, c.writeOptions()...)
}

func (c *faultCase) sendPut(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	return repo.Put(ctx, c.main, number(faultWritten), c.writeOptions()...)
}

func (c *faultCase) sendUpdate(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	rec, err := repo.Update(ctx, c.main, increment, c.writeOptions()...)
	return rec.Version, err
}

func (c *faultCase) sendDelete(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	return "", repo.Delete(ctx, c.main, c.seeded, c.idempotencyKey()...)
}

func (c *faultCase) sendDeleteAny(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	return "", repo.DeleteAny(ctx, c.main)
}

func (c *faultCase) sendCommit(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	versions, err := repo.Commit(ctx, []versa.Op{
		versa.ReplaceOp(c.main, number(faultWritten), c.seeded), versa.CreateOp(c.side, number(1)),
		versa.CheckOp(c.guard, c.guardVersion), versa.CheckAbsentOp(c.gap),
	}, c.idempotencyKey()...)
	if err != nil {
		return "", err
	}
	return versions[0], nil
}

func (c *faultCase) sendTransact(ctx context.Context, repo versa.Repository) (versa.Version, error) {
	return "", versa.Transact(ctx, repo, c.partition, func(tx *versa.Tx) error {
		found, err := c.readIn(tx)
		if err != nil {
			return err
		}
		return errors.Join(
			tx.Put(c.main.ID, number(numberIn(faultRecord(found, c.main))+1), c.options...),
			txPut(tx, c.side, number(numberIn(faultRecord(found, c.side))+1)),
		)
	}, c.idempotencyKey()...)
}

// readIn reads a transaction's records. Across partitions it reads gap too, so that main's is the largest partition.
func (c *faultCase) readIn(tx *versa.Tx) ([]versa.Record, error) {
	if !c.write.spanning {
		return tx.GetMany(c.main.ID, c.side.ID, c.guard.ID)
	}
	main, mainErr := tx.GetMany(c.main.ID, c.gap.ID)
	side, sideErr := tx.At(c.side.Partition).GetMany(c.side.ID)
	return slices.Concat(main, side), errors.Join(mainErr, sideErr, errOf(txGet(tx, c.guard)))
}

// faultRecord returns the record with a key, or an absent one.
func faultRecord(found []versa.Record, key versa.Key) versa.Record {
	if i := slices.IndexFunc(found, func(rec versa.Record) bool { return rec.Key == key }); i >= 0 {
		return found[i]
	}
	return versa.Record{}
}

// send makes the write through the proxy.
func (c *faultCase) send() { c.sendWith(c.ctx) }

func (c *faultCase) sendWith(ctx context.Context) { c.version, c.err = c.write.send(c, ctx, c.faulty) }

// aimAt picks requests of the kinds, from the start of the write that would apply.
func (c *faultCase) aimAt(kinds proxy.Kind) faultAim {
	return faultAt(kinds).after(c.writesBefore(), proxy.Write)
}

// writesBefore returns how many writes come before the one that applies. With
// intents, that one is to main's partition, and follows one to each of the other two.
func (c *faultCase) writesBefore() int {
	if c.usesIntents() {
		return 2
	}
	return c.write.refusals
}

func (c *faultCase) usesIntents() bool { return c.write.spanning && !c.spansPartitions }

// faultIntentWait is the longest that an unfinished commit across partitions may delay a writer.
const faultIntentWait = 5 * time.Second

// ageIntents moves the clock, so that no writer has to wait in real time for the write's intents.
func (c *faultCase) ageIntents() {
	if c.usesIntents() {
		c.clock.advance(faultIntentWait)
	}
}

// takesEffect moves the model past the write, and returns the write's result there.
func (c *faultCase) takesEffect() error {
	err := c.write.model(&c.want)
	if err == nil {
		c.wantVersion = c.version
	}
	return err
}

// wantOutcome fails unless the write had the effect and the result that it would have had now with no fault.
func (c *faultCase) wantOutcome() {
	c.wantResult(c.takesEffect())
	c.wantState()
}

func (c *faultCase) wantResult(want error) {
	if want == nil {
		ok(c.err)
		return
	}
	wantErr(c.err, want)
}

// wantFailure fails unless the write ended in these errors and has had no effect.
func (c *faultCase) wantFailure(wanted ...error) {
	wantErr(c.err, wanted...)
	c.wantState()
}

func (c *faultCase) wantState() {
	keys := []versa.Key{c.main}
	if c.write.guarded {
		keys = append(keys, c.side, c.guard, c.gap)
	}
	found := must(c.direct.GetMany(c.ctx, keys))
	got := fmt.Sprint(numberIn(faultRecord(found, c.main)), numberIn(faultRecord(found, c.side)), numberIn(faultRecord(found, c.gap)))
	equal(got, fmt.Sprint(c.want.main, c.want.side, 0), "the numbers in the record, the one written with it, and the one checked absent")
	if c.wantVersion != "" {
		equal(faultRecord(found, c.main).Version, c.wantVersion, "the stored version")
	}
	if c.write.guarded && !c.want.guardMoved {
		equal(faultRecord(found, c.guard).Version, c.guardVersion, "the version of the checked record")
	}
}

// A faultRival is something that happens to a record while a write to it is in doubt.
type faultRival struct {
	name string // the end of a check's name
	act  func(*faultCase)
	// model moves the model past act. It is apart from it because the write may belong between them.
	model func(*faultState)
}

func faultRivals() []faultRival {
	return []faultRival{
		{"", func(*faultCase) {}, nil},
		{"-as-another-overwrites", (*faultCase).overwrite, func(s *faultState) { s.main, s.moved = faultOverwritten, true }},
		{"-as-another-deletes", (*faultCase).remove, func(s *faultState) { s.main, s.moved = 0, true }},
		{"-as-another-recreates", (*faultCase).recreate, func(s *faultState) { s.main, s.moved = faultRecreated, true }},
	}
}

// overwrite uses Replace where it can, which changes a row's trail without reading it.
func (c *faultCase) overwrite() {
	rec, err := c.direct.Get(c.ctx, c.main)
	if errors.Is(err, versa.ErrNotFound) {
		must(c.direct.Create(c.ctx, c.main, number(faultOverwritten)))
		return
	}
	ok(err)
	must(c.direct.Replace(c.ctx, c.main, number(faultOverwritten), rec.Version))
}

func (c *faultCase) remove() { ok(c.direct.DeleteAny(c.ctx, c.main)) }

func (c *faultCase) recreate() {
	c.remove()
	must(c.direct.Create(c.ctx, c.main, number(faultRecreated)))
}

func (c *faultCase) rivalTakesEffect(rival faultRival) {
	if rival.model != nil {
		rival.model(&c.want)
		c.wantVersion = ""
	}
}
