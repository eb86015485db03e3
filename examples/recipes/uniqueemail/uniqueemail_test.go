package uniqueemail_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/examples/recipes/uniqueemail"
	"github.com/versa-store/versa/versatest"
)

func Example() {
	ctx := context.Background()
	repo, err := versa.Open(ctx, "memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()
	directory := withUsers(ctx, repo, "ada", "bob")

	fmt.Println(directory.SetEmail(ctx, "ada", "a@example.com"))
	fmt.Println(directory.SetEmail(ctx, "bob", "A@Example.com"))
	fmt.Println(directory.SetEmail(ctx, "ada", "ada@example.com"))
	fmt.Println(directory.SetEmail(ctx, "bob", "A@Example.com"))
	// Output:
	// <nil>
	// that e-mail address is taken
	// <nil>
	// <nil>
}

const address, formerAddress = "a@example.com", "former@example.com"

func withUsers(ctx context.Context, repo versa.Repository, ids ...string) *uniqueemail.Directory {
	d := uniqueemail.New(repo)
	for _, id := range ids {
		if _, err := d.Users.Create(ctx, uniqueemail.UserKey(id), uniqueemail.User{Name: id}); err != nil {
			panic(err)
		}
	}
	return d
}

// ownerOf returns who has the address, having checked that Find agrees and that nobody else has it.
func ownerOf(t *testing.T, d *uniqueemail.Directory, email string) (owner string) {
	t.Helper()
	for user, err := range d.Users.All(t.Context(), versa.Query{AllPartitions: true, Prefix: "user", Where: []versa.Filter{versa.Where("email", "=", email)}}) {
		if err != nil || owner != "" {
			t.Fatalf("both %s and %s have %s (%v)", owner, user.Value.Name, email, err)
		}
		owner = user.Value.Name
	}
	if found, err := d.Find(t.Context(), email); found.Value.Name != owner || (owner == "") != errors.Is(err, versa.ErrNotFound) {
		t.Fatalf("%q has %s, but Find gives %+v and %v", owner, email, found.Value, err)
	}
	return owner
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestACrashLeavesAUserWithOneAddressAndTheOtherFree(t *testing.T) {
	for fate, hersAndFree := range map[versatest.Fate][2]string{
		versatest.Applied:    {address, formerAddress},
		versatest.NotApplied: {formerAddress, address},
	} {
		ctx, repo := t.Context(), versatest.New(t)
		d := withUsers(ctx, repo, "ada", "bob")
		wantErr(t, d.SetEmail(ctx, "ada", formerAddress), nil)
		repo.LoseNextOutcome(fate)
		wantErr(t, d.SetEmail(ctx, "ada", address), versa.ErrOutcomeUnknown)

		hers, free := hersAndFree[0], hersAndFree[1]
		wantErr(t, d.SetEmail(ctx, "bob", hers), uniqueemail.ErrTaken)
		wantErr(t, d.SetEmail(ctx, "bob", free), nil)
		if ownerOf(t, d, hers) != "ada" || ownerOf(t, d, free) != "bob" {
			t.Errorf("applied %v: the addresses went to the wrong users", fate)
		}
	}
}

func TestARivalWhoOvertakesWins(t *testing.T) {
	ctx, repo := t.Context(), versatest.New(t)
	d := withUsers(ctx, repo, "ada", "bob")
	repo.BeforeNextWrite(func() { wantErr(t, d.SetEmail(ctx, "bob", address), nil) })
	wantErr(t, d.SetEmail(ctx, "ada", address), uniqueemail.ErrTaken)
	if owner := ownerOf(t, d, address); owner != "bob" {
		t.Errorf("%q has the address", owner)
	}
}

func TestAUserKeepsAnAddressUntilDeleted(t *testing.T) {
	ctx := t.Context()
	d := withUsers(ctx, versatest.New(t), "ada", "bob")
	wantErr(t, d.SetEmail(ctx, "ada", address), nil)
	wantErr(t, d.SetEmail(ctx, "ada", address), nil)
	wantErr(t, d.SetEmail(ctx, "ada", " "), versa.ErrInvalid)
	wantErr(t, d.SetEmail(ctx, "bob", address), uniqueemail.ErrTaken)

	wantErr(t, d.Delete(ctx, "ada"), nil)
	wantErr(t, d.SetEmail(ctx, "ada", address), versa.ErrNotFound)
	wantErr(t, d.SetEmail(ctx, "bob", address), nil)
}

// Every request waits a random while, so that each seed is another interleaving.
func TestRacesNeverShareAnAddress(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 1))
			pick := func(n int) int { mu.Lock(); defer mu.Unlock(); return random.IntN(n) }
			ids, emails := []string{"ada", "bob", "eve"}, []string{address, formerAddress}
			d := withUsers(t.Context(), versatest.New(t, versa.WithInterceptor(versa.Interceptor{
				Attempt: func(ctx context.Context, _ *versa.Attempt, next func(context.Context) error) error {
					time.Sleep(time.Microsecond << pick(12))
					return next(ctx)
				},
			})), ids...)
			for range 3 {
				var wg sync.WaitGroup
				for range 6 {
					wg.Go(func() {
						if err := d.SetEmail(t.Context(), ids[pick(3)], emails[pick(2)]); err != nil && !errors.Is(err, uniqueemail.ErrTaken) {
							t.Errorf("seed %d: %v", seed, err)
						}
					})
				}
				wg.Wait()
				first, second := ownerOf(t, d, emails[0]), ownerOf(t, d, emails[1])
				if first+second == "" {
					t.Fatalf("seed %d: nobody got an address", seed)
				}
				leaver := max(first, second)
				wantErr(t, d.Delete(t.Context(), leaver), nil)
				_, err := d.Users.Create(t.Context(), uniqueemail.UserKey(leaver), uniqueemail.User{Name: leaver})
				wantErr(t, err, nil)
			}
		})
	}
}
