package crash_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/retry"
)

// Each of the bank's partitions holds one account, and a posting for each transfer to or from it.
const (
	accountID      = "account"
	openingBalance = 1000
	bankTotal      = openingBalance * len(branches)
)

var branches = [...]string{"p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9"}

type account struct{ Balance, Postings int }

// A posting is numbered by its account, so a transfer that is applied twice leaves two.
type posting struct {
	Transfer string
	Amount   int
}

func bankOptions(forceIntents bool) []versa.Option {
	opts := []versa.Option{
		versa.WithRetry(retry.Policy{MaxAttempts: 20, BaseDelay: time.Millisecond, MaxDelay: 20 * time.Millisecond, AttemptTimeout: time.Minute}),
		versa.WithContentionTimeout(time.Hour),
	}
	if forceIntents {
		opts = append(opts, versa.WithStoreWrapper(testenv.ForceIntents))
	}
	return opts
}

func openAccounts(ctx context.Context, repo versa.Repository) error {
	return versa.Transact(ctx, repo, branches[0], func(tx *versa.Tx) (err error) {
		for _, branch := range branches {
			err = errors.Join(err, tx.At(branch).Create(accountID, encode(account{Balance: openingBalance})))
		}
		return err
	})
}

// terms derives a transfer from the write's name, so that every process agrees on it.
func (w write) terms() (from, to string, amount int) {
	random := rand.New(rand.NewPCG(crc64.Checksum([]byte(w.name()), crc64.MakeTable(crc64.ISO)), 0))
	order := random.Perm(len(branches))
	return branches[order[0]], branches[order[1]], 1 + random.IntN(100)
}

func (w write) branches() []string {
	from, to, _ := w.terms()
	return []string{min(from, to), max(from, to)}
}

func (w write) transfer(ctx context.Context, repo versa.Repository) error {
	from, to, amount := w.terms()
	return versa.Transact(ctx, repo, from, func(tx *versa.Tx) error {
		if err := post(tx, posting{w.name(), -amount}); err != nil {
			return err
		}
		return post(tx.At(to), posting{w.name(), amount})
	})
}

func post(tx *versa.Tx, p posting) error {
	a, err := readAccount(tx)
	if err != nil {
		return err
	}
	a = account{a.Balance + p.Amount, a.Postings + 1}
	if err := tx.Replace(accountID, encode(a)); err != nil {
		return err
	}
	return tx.Create(fmt.Sprint("posting/", a.Postings), encode(p))
}

func readAccount(tx *versa.Tx) (a account, err error) {
	rec, err := tx.Get(accountID)
	if err == nil {
		err = json.Unmarshal(rec.Value, &a)
	}
	return a, err
}

func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

// sumAccounts adds up the accounts in one transaction.
func sumAccounts(ctx context.Context, repo versa.Repository) (sum account, err error) {
	err = versa.Transact(ctx, repo, branches[0], func(tx *versa.Tx) error {
		sum = account{}
		for _, branch := range branches {
			a, err := readAccount(tx.At(branch))
			if err != nil {
				return err
			}
			sum = account{sum.Balance + a.Balance, sum.Postings + a.Postings}
		}
		return nil
	})
	return sum, err
}

// checkBooks checks the total, each account against its postings, and those against the ledger.
// The writers must have stopped. It only lists, so it leaves intents as they are.
func checkBooks(t *testing.T, repo versa.Repository, l *ledger) {
	t.Helper()
	total, places := 0, map[string][]string{}
	for _, branch := range branches {
		stored, postings := listBranch(t, repo, branch)
		total += stored.Balance
		posted := account{openingBalance, len(postings)}
		for _, p := range postings {
			posted.Balance += p.Amount
			places[p.Transfer] = append(places[p.Transfer], branch)
		}
		if stored != posted {
			t.Errorf("the account of %s is %+v, and its postings make %+v", branch, stored, posted)
		}
	}
	if total != bankTotal {
		t.Errorf("the total ends at %d, and should be %d", total, bankTotal)
	}
	checkFates(t, places, write.branches, l)
}

func listBranch(t *testing.T, repo versa.Repository, branch string) (a account, postings []posting) {
	for rec, err := range versa.All(t.Context(), repo, versa.Query{Partition: branch}) {
		var into any = &a
		if rec.Key.ID != accountID {
			postings = append(postings, posting{})
			into = &postings[len(postings)-1]
		}
		if err := errors.Join(err, json.Unmarshal(rec.Value, into)); err != nil {
			t.Fatal(err)
		}
	}
	return a, postings
}

// countIntents returns how many of the accounts are stored as intents.
func countIntents(t *testing.T, repo versa.Repository) int {
	var keys []driver.Key
	for _, branch := range branches {
		keys = append(keys, driver.Key{Partition: branch, Kind: driver.Record, ID: accountID})
	}
	rows, err := versa.Driver(repo).Read(t.Context(), keys)
	if err != nil {
		t.Fatal(err)
	}
	return len(slices.DeleteFunc(rows, func(r driver.Row) bool { return r.Format != driver.IntentFormat }))
}
