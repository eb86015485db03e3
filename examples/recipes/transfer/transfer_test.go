package transfer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/examples/recipes/transfer"
	"github.com/versa-store/versa/versatest"
)

func Example() {
	ctx := context.Background()
	repo, err := versa.Open(ctx, "memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()
	bank := transfer.New(repo)
	if err := errors.Join(bank.Open(ctx, "ada", 100), bank.Open(ctx, "bob", 0)); err != nil {
		log.Fatal(err)
	}

	rent := transfer.Transfer{ID: "rent-may", From: "ada", To: "bob", Amount: 70}
	fmt.Println(bank.Send(ctx, rent))
	fmt.Println(bank.Send(ctx, rent)) // delivered twice

	ada, _ := bank.Balance(ctx, "ada")
	bob, _ := bank.Balance(ctx, "bob")
	fmt.Println(ada, bob)
	// Output:
	// <nil>
	// <nil>
	// 30 70
}

var rent = transfer.Transfer{ID: "rent", From: "ada", To: "bob", Amount: 100}

type rig struct {
	*transfer.Bank
	*testing.T
	repo *versatest.Repository
}

func newRig(t *testing.T) rig {
	repo := versatest.New(t)
	r := rig{transfer.New(repo), t, repo}
	r.want(errors.Join(r.Open(t.Context(), "ada", 100), r.Open(t.Context(), "bob", 0)), nil)
	return r
}

func (r rig) want(got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Fatalf("got %v, want %v", got, want)
	}
}

func (r rig) wantBalances(ada, bob int64) {
	r.Helper()
	for name, balance := range map[string]int64{"ada": ada, "bob": bob} {
		if got, err := r.Balance(r.Context(), name); err != nil || got != balance {
			r.Errorf("%s has %d (%v), want %d", name, got, err, balance)
		}
	}
}

func TestACrashMovesAllOrNothingAndARepeatPaysOnce(t *testing.T) {
	for fate, moved := range map[versatest.Fate]int64{versatest.Applied: 100, versatest.NotApplied: 0} {
		r := newRig(t)
		r.repo.LoseNextOutcome(fate)
		r.want(r.Send(t.Context(), rent), versa.ErrOutcomeUnknown)
		r.wantBalances(100-moved, moved)
		r.want(r.Send(t.Context(), rent), nil)
		r.wantBalances(0, 100)
	}
}

func TestATwinThatOvertakesPaysOnce(t *testing.T) {
	r := newRig(t)
	r.repo.BeforeNextWrite(func() { r.want(r.Send(t.Context(), rent), nil) })
	r.want(r.Send(t.Context(), rent), nil)
	r.wantBalances(0, 100)
}

func TestARefusedTransferChangesNothing(t *testing.T) {
	r := newRig(t)
	r.want(r.Send(t.Context(), transfer.Transfer{ID: "self", From: "ada", To: "ada", Amount: 1}), nil)
	for bad, want := range map[transfer.Transfer]error{
		{ID: "self", From: "ada", To: "bob", Amount: 1}: versa.ErrKeyReused,
		{ID: "a", From: "ada", To: "bob", Amount: 101}:  transfer.ErrFunds,
		{ID: "b", From: "ada", To: "", Amount: 1}:       versa.ErrInvalid,
		{ID: "c", From: "eve", To: "bob", Amount: 1}:    versa.ErrNotFound,
		{ID: "d", From: "ada", To: "eve", Amount: 1}:    versa.ErrNotFound,
		{ID: "", From: "ada", To: "bob", Amount: 1}:     versa.ErrInvalid,
	} {
		r.want(r.Send(t.Context(), bad), want)
	}
	r.wantBalances(100, 0)
}

func TestConcurrentSendsPayEachOnce(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for i := range 40 {
		wg.Go(func() {
			if err := r.Send(t.Context(), transfer.Transfer{ID: fmt.Sprint(i / 2), From: "ada", To: "bob", Amount: 3}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	r.wantBalances(40, 60)
}
