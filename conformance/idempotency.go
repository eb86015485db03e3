package conformance

import (
	"fmt"
	"slices"
	"time"

	"github.com/versa-store/versa"
)

var idempotencyChecks = []Check{
	{"idempotency/repeat-changes-nothing", 10, repeatChangesNothing},
	{"idempotency/repeated-update-returns-the-first-record", 10, repeatedUpdateReturnsTheFirstRecord},
	{"idempotency/repeated-commit-returns-the-first-versions", 10, repeatedCommitReturnsTheFirstVersions},
	{"idempotency/success-without-a-write-counts", 10, successWithoutAWriteCounts},
	{"idempotency/redelivered-transfer", 10, redeliveredTransferIsAppliedOnce},
	{"idempotency/racing-repeats-apply-once", 10, racingRepeatsApplyOnce},
	{"idempotency/racing-transfers-apply-once", 10, racingTransfersApplyOnce},
	{"idempotency/failure-leaves-no-receipt", 10, failureLeavesNoReceipt},
	{"idempotency/reuse-is-invalid", 10, idempotencyKeyReuseIsInvalid},
	{"idempotency/reuse-beyond-a-large-record-is-invalid", 10, reuseBeyondALargeRecordIsInvalid},
	{"idempotency/repeat-sees-the-first-calls-time", 10, repeatSeesTheFirstCallsTime},
	{"idempotency/repeat-with-new-ids-is-a-reuse", 10, repeatWithNewIDsIsAReuse},
	{"idempotency/scoped-to-a-partition", 10, idempotencyKeysAreScopedToAPartition},
	{"idempotency/receipts-are-out-of-sight", 10, receiptsAreOutOfSight},
	{"idempotency/lasts-15-days", 10, idempotencyKeysLast15Days},
	{"idempotency/largest-value-fits", 10, inOwnTable(idempotentUpdateOfTheLargestValueFits)},
	{"idempotency/transact-may-read-the-largest-values", 10, inOwnTable(idempotentTransactMayReadTheLargestValues)},
	{"idempotency/bad-keys-are-invalid", 10, badIdempotencyKeysAreInvalid},
}

var once = versa.IdempotencyKey("request")

// The record is overwritten between the call and its repeat, which comes from another repository.
func repeatChangesNothing(e *env) {
	other := e.open()
	forEachMethod(writingMethods, func(m method) {
		c := e.callFor(m, e.repo)
		c.opts = []versa.WriteOption{versa.IdempotencyKey(string(m.op))}
		first := must(m.do(c))
		later := must(e.repo.Put(e.ctx, c.key, number(3)))
		c.repo = other
		equal(must(m.do(c)), first, "the version that the repeat returned")
		e.wantRecord(c.key, `3`, later)
	})
}

func repeatedUpdateReturnsTheFirstRecord(e *env) {
	key := e.key("a")
	first := must(e.repo.Update(e.ctx, key, returning([]byte(`{"n":9007199254740993,"s":"\u0000"}`), nil), once, versa.TTL(time.Hour)))
	ok(e.repo.DeleteAny(e.ctx, key))
	wantSameRecord(must(e.open().Update(e.ctx, key, returning(nil, errRefused), once, versa.TTL(time.Hour))), first)
	e.wantAbsent(key)
}

func repeatedCommitReturnsTheFirstVersions(e *env) {
	ops := e.everyKindOfOp()
	first := must(e.repo.Commit(e.ctx, ops, once))
	before := e.state()
	equal(fmt.Sprint(must(e.open().Commit(e.ctx, ops, once))), fmt.Sprint(first), "the versions that the repeat returned")
	equalLists(e.state(), before, "the records")
}

func successWithoutAWriteCounts(e *env) {
	skipped := versa.IdempotencyKey("skipped")
	ok(e.repo.DeleteAny(e.ctx, e.key("a"), once))
	key, version := e.create("a", `1`)
	must(e.repo.Update(e.ctx, key, returning(nil, versa.SkipWrite), skipped))
	ok(e.repo.DeleteAny(e.ctx, key, once))
	must(e.repo.Update(e.ctx, key, increment, skipped))
	e.wantRecord(key, `1`, version)
}

// By the second delivery, the function would refuse for lack of funds.
func redeliveredTransferIsAppliedOnce(e *env) {
	e.openAccounts("a", "b")
	ok(e.transact(transfer("a", "b", 80), once))
	ok(versa.Transact(e.ctx, e.open(), e.partition, transfer("a", "b", 80), once))
	wantErr(e.transact(transfer("a", "b", 80), versa.IdempotencyKey("another request")), errRefused)
	wantValues(e.list(e.repo, versa.Query{}), []string{`20`, `180`})
}

func racingRepeatsApplyOnce(e *env) {
	repos := e.openCrowd()
	forEachMethod(writingMethods, func(m method) {
		c, versions := e.callFor(m, nil), make([]versa.Version, len(repos))
		c.opts = []versa.WriteOption{versa.IdempotencyKey(string(m.op))}
		repos.race(len(versions), func(i int, repo versa.Repository) {
			c := c
			c.repo = repo
			versions[i] = must(m.do(c))
		})
		equal(len(slices.Compact(versions)), 1, "different versions returned")
	})
}

func racingTransfersApplyOnce(e *env) {
	e.openAccounts("a", "b")
	e.openCrowd().race(8, func(_ int, repo versa.Repository) {
		ok(versa.Transact(e.ctx, repo, e.partition, transfer("a", "b", 80), once))
	})
	wantValues(e.list(e.repo, versa.Query{}), []string{`20`, `180`})
}

func failureLeavesNoReceipt(e *env) {
	key, version := e.create("a", `1`)
	wantErr(errOf(e.repo.Update(e.ctx, key, returning(nil, errRefused), once)), errRefused)
	wantErr(errOf(e.repo.Create(e.ctx, key, number(2), once)), versa.ErrExists)
	ok(e.repo.Delete(e.ctx, key, version))
	e.wantRecord(key, `2`, must(e.repo.Create(e.ctx, key, number(2), once)))
}

func wantKeyReused(err error) {
	wantErr(err, versa.ErrKeyReused)
	wantErr(err, versa.ErrInvalid)
}

func idempotencyKeyReuseIsInvalid(e *env) {
	forEachMethod(writingMethods, func(m method) {
		c := e.callFor(m, e.repo)
		c.opts = []versa.WriteOption{versa.IdempotencyKey(string(m.op))}
		must(m.do(c))
		elsewhere := e.callOn(e.repo, "not "+c.key.ID)
		elsewhere.opts, c.version = c.opts, elsewhere.version
		about("on another record", func() { wantKeyReused(errOf(m.do(elsewhere))) })
		e.wantRecord(elsewhere.key, `1`, elsewhere.version)
		others := slices.DeleteFunc(slices.Clone(writingMethods), func(other method) bool { return other.op == m.op })
		about("reused by", func() { c.wantErrFromEach(others, versa.ErrKeyReused) })
	})
}

// The two calls differ only after they have read more than a receipt keeps.
func reuseBeyondALargeRecordIsInvalid(e *env) {
	e.create("a", string(stringOfSize(70_000, "x")))
	readThenPut := func(id string) func(*versa.Tx) error {
		return func(tx *versa.Tx) error {
			if _, err := tx.Get("a"); err != nil {
				return err
			}
			return tx.Put(id, number(1))
		}
	}
	ok(e.transact(readThenPut("b"), once))
	wantKeyReused(e.transact(readThenPut("c"), once))
	e.wantAbsent(e.key("c"))
}

func eventID(at time.Time) string { return "event/" + at.Format(time.RFC3339Nano) }

// The repeat comes an hour later, and from another repository.
func repeatSeesTheFirstCallsTime(e *env) {
	other, clock := e.openWithClock()
	clock.advance(time.Hour)
	var seen []time.Time
	logEvent := func(tx *versa.Tx) error {
		seen = append(seen, tx.Now())
		return tx.Create(eventID(tx.Now()), number(1))
	}
	ok(e.transact(logEvent, once))
	ok(versa.Transact(e.ctx, other, e.partition, logEvent, once))
	equal(len(seen), 2, "runs")
	equal(seen[1], seen[0], "the time that the repeat saw")
	e.wantListed(versa.Query{}, eventID(seen[0]))
}

func repeatWithNewIDsIsAReuse(e *env) {
	clock := e.useClock()
	logEvent := func(tx *versa.Tx) error { return tx.Create(eventID(clock.now()), number(1)) }
	first := eventID(clock.now())
	ok(e.transact(logEvent, once))
	clock.advance(time.Second)
	wantKeyReused(e.transact(logEvent, once))
	e.wantListed(versa.Query{}, first)
}

func idempotencyKeysAreScopedToAPartition(e *env) {
	for _, e.partition = range []string{"p", "P"} {
		for i, name := range []string{"request", "Request", "request "} {
			equal(numberIn(must(e.repo.Update(e.ctx, e.key("a"), increment, versa.IdempotencyKey(name)))), i+1, "the count")
		}
	}
}

func receiptsAreOutOfSight(e *env) {
	key, version := e.create("a", `1`, once)
	e.wantAbsent(e.key("request"))
	e.wantListedBothWays(versa.Query{}, "a")
	e.create("request", `2`)
	ok(e.repo.DeleteAny(e.ctx, e.key("request")))
	equal(must(e.repo.Create(e.ctx, key, number(1), once)), version, "the version that the repeat returned")
}

func idempotencyKeysLast15Days(e *env) {
	clock := e.useClock()
	count := func() int { return numberIn(must(e.repo.Update(e.ctx, e.key("a"), increment, once))) }
	count()
	clock.advance(15*24*time.Hour - time.Second)
	must(versa.Sweep(e.ctx, e.repo))
	equal(count(), 1, "the count after a repeat within 15 days")
	clock.advance(time.Second)
	equal(count(), 2, "the count after a repeat on the 16th day")
	equal(count(), 2, "the count after a repeat of that")
}

// The receipt holds a second copy of the value.
func idempotentUpdateOfTheLargestValueFits(e *env) {
	value := stringOfSize(versa.MaxValueBytes, "<")
	for range 2 {
		wantJSON(must(e.repo.Update(e.ctx, e.key("a"), returning(value, nil), once)).Value, string(value))
	}
}

func idempotentTransactMayReadTheLargestValues(e *env) {
	e.createAll([]string{"a", "b"}, func(int) []byte { return stringOfSize(versa.MaxValueBytes, "x") })
	for i := range 2 {
		ok(e.transact(func(tx *versa.Tx) error {
			if _, err := tx.GetMany("a", "b"); err != nil {
				return err
			}
			return tx.Put("c", number(i))
		}, once))
	}
	e.wantValue(e.key("c"), `0`)
}

func badIdempotencyKeysAreInvalid(e *env) {
	c := e.callOn(e.openUnused(), "a")
	for name, want := range badNames {
		c.opts = []versa.WriteOption{versa.IdempotencyKey(name)}
		about(fmt.Sprintf("%.20q", name), func() { c.wantErrFromEach(writingMethods, want) })
	}
}
