package conformance

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/versa-store/versa"
)

var transactChecks = []Check{
	{"transact/sees-its-own-writes", 8, transactSeesItsOwnWrites},
	{"transact/runs-again-when-a-read-changed", 8, transactRunsAgainWhenAReadChanged},
	{"transact/runs-again-when-an-absent-record-appeared", 8, transactRunsAgainWhenARecordAppeared},
	{"transact/runs-again-after-failing-on-stale-reads", 8, transactRunsAgainAfterFailingOnStaleReads},
	{"transact/read-only-is-consistent", 8, readOnlyTransactIsConsistent},
	{"transact/lasting-failure-returns-at-once", 8, lastingFailureReturnsAtOnce},
	{"transact/ignored-failure-commits-nothing", 8, ignoredFailureCommitsNothing},
	{"transact/time-stands-still-within-a-run", 8, timeStandsStillWithinARun},
	{"transact/most-records-fit", 8, inOwnTable(mostRecordsFitATransact)},
	{"transact/16-writers-keep-the-total", 8, writersKeepTheTotal},
}

func (e *env) transact(fn func(*versa.Tx) error, opts ...versa.WriteOption) error {
	return versa.Transact(e.ctx, e.repo, e.partition, fn, opts...)
}

// transfer moves money between two accounts, or refuses for lack of funds.
func transfer(from, to string, amount int) func(*versa.Tx) error {
	return func(tx *versa.Tx) error {
		accounts, err := tx.GetMany(from, to)
		if err != nil {
			return err
		}
		equal(len(accounts), 2, "accounts found")
		if numberIn(accounts[0]) < amount {
			return errRefused
		}
		return errors.Join(tx.Replace(from, number(numberIn(accounts[0])-amount)), tx.Replace(to, number(numberIn(accounts[1])+amount)))
	}
}

func (e *env) openAccounts(ids ...string) { e.createAll(ids, func(int) []byte { return number(100) }) }

func transactSeesItsOwnWrites(e *env) {
	e.openAccounts("a", "b")
	ok(e.transact(func(tx *versa.Tx) error {
		ok(errors.Join(tx.Replace("a", number(1)), tx.Delete("b"), tx.Create("c", number(3))))
		wantValues(must(tx.GetMany("a", "b", "c")), []string{`1`, `3`})
		wantErr(tx.Create("c", number(4)), versa.ErrExists)
		wantValues(e.list(e.repo, versa.Query{}), []string{`100`, `100`})
		return nil
	}))
	e.wantListed(versa.Query{}, "a", "c")
	wantValues(e.list(e.repo, versa.Query{}), []string{`1`, `3`})
}

// The first run loses a race, and the second starts a minute later.
func timeStandsStillWithinARun(e *env) {
	clock := e.useClock()
	key, _ := e.create("a", `1`)
	runs := 0
	ok(e.transact(func(tx *versa.Tx) error {
		start := clock.now()
		must(tx.Get(key.ID))
		clock.advance(time.Minute)
		equal(tx.Now(), start.UTC(), "the time of the run")
		if runs++; runs == 1 {
			must(e.repo.Put(e.ctx, key, number(2)))
		}
		return tx.Put(key.ID, number(3))
	}))
	equal(runs, 2, "runs")
}

// copyDespiteRival copies a to b, while a rival writes 7 to a after the first read.
func (e *env) copyDespiteRival() {
	rival, runs := e.open(), 0
	ok(e.transact(func(tx *versa.Tx) error {
		rec, _ := tx.Get("a") // an absent one counts as zero
		if runs++; runs == 1 {
			must(rival.Put(e.ctx, e.key("a"), number(7)))
		}
		return tx.Put("b", number(numberIn(rec)))
	}))
	equal(runs, 2, "runs of the function")
	e.wantValue(e.key("b"), `7`)
}

func transactRunsAgainWhenAReadChanged(e *env) {
	e.create("a", `1`)
	e.copyDespiteRival()
}

func transactRunsAgainWhenARecordAppeared(e *env) { e.copyDespiteRival() }

// auditDespiteRival adds up two accounts, while a rival moves money between the first two reads.
func (e *env) auditDespiteRival(conclude func(total int) error) error {
	e.openAccounts("a", "b")
	rival, runs := e.open(), 0
	return e.transact(func(tx *versa.Tx) error {
		total := numberIn(must(tx.Get("a")))
		if runs++; runs == 1 {
			ok(versa.Transact(e.ctx, rival, e.partition, transfer("a", "b", 10)))
		}
		return conclude(total + numberIn(must(tx.Get("b"))))
	})
}

func transactRunsAgainAfterFailingOnStaleReads(e *env) {
	ok(e.auditDespiteRival(func(total int) error {
		if total != 200 {
			return errRefused
		}
		return nil
	}))
}

func readOnlyTransactIsConsistent(e *env) {
	var last int
	ok(e.auditDespiteRival(func(total int) error {
		last = total
		return nil
	}))
	equal(last, 200, "the total that the last run saw")
}

func lastingFailureReturnsAtOnce(e *env) {
	e.openAccounts("a", "b")
	before, runs := e.state(), 0
	wantErr(e.transact(func(tx *versa.Tx) error {
		runs++
		ok(tx.Put("c", number(1)))
		return transfer("a", "b", 101)(tx)
	}), errRefused)
	equal(runs, 1, "runs of the function")
	equalLists(e.state(), before, "the records")
}

func ignoredFailureCommitsNothing(e *env) {
	wantErr(e.transact(func(tx *versa.Tx) error {
		_ = tx.Put("a", number(1))
		_ = tx.Put("b", []byte("{"))
		_, _ = tx.GetMany()
		_ = tx.Put("c", number(1))
		return nil
	}), versa.ErrInvalid)
	e.wantListed(versa.Query{})
}

// Records that are only read count too, and absent ones.
func mostRecordsFitATransact(e *env) {
	naming := func(n int) func(*versa.Tx) error {
		return func(tx *versa.Tx) error {
			return errors.Join(errOf(tx.GetMany(numberedIDs(n-1)...)), tx.Put("a", number(n)))
		}
	}
	ok(e.transact(naming(versa.MaxCommitOps), once))
	wantErr(e.transact(naming(versa.MaxCommitOps+1)), versa.ErrTooLarge)
	wantValues(e.list(e.repo, versa.Query{}), []string{`99`})
}

// No account can run dry, so each must end at exactly what the transfers come to.
func writersKeepTheTotal(e *env) {
	const writers, transfersEach = 16, 3
	type move struct{ from, to, amount int }
	ids, random := numberedIDs(10), rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The same transfers every time.
	moves, change := make([]move, writers*transfersEach), make([]int, len(ids))
	for i := range moves {
		pair := random.Perm(len(ids))
		m := move{pair[0], pair[1], 1 + random.IntN(2)}
		moves[i], change[m.from], change[m.to] = m, change[m.from]-m.amount, change[m.to]+m.amount
	}
	e.openAccounts(ids...)
	e.openCrowd().race(writers, func(i int, repo versa.Repository) {
		for _, m := range moves[i*transfersEach:][:transfersEach] {
			ok(versa.Transact(e.ctx, repo, e.partition, transfer(ids[m.from], ids[m.to], m.amount)))
		}
	})
	for i, id := range ids {
		equal(numberIn(e.get(e.key(id))), 100+change[i], "the balance of "+id)
	}
}
