package versa_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/retry"
)

func ExampleRepository_get() {
	ctx, repo := openExample()
	defer repo.Close()

	key := versa.Key{Partition: "acme", ID: "ada"}
	_, err := repo.Create(ctx, key, []byte(`{"name":"Ada"}`))
	exitOn(err)

	rec, err := repo.Get(ctx, key)
	exitOn(err)
	fmt.Println(string(rec.Value))
	// Output: {"name":"Ada"}
}

func ExampleIdempotencyKey_update() {
	ctx, repo := openExample()
	defer repo.Close()

	balances := versa.NewCollection[int](repo)
	key := versa.Key{Partition: "bank", ID: "ada"}
	deposit := func(balance *int, _ versa.Version) error { *balance += 50; return nil }

	for _, paymentID := range []string{"payment-1", "payment-1", "payment-2"} {
		item, err := balances.Upsert(ctx, key, deposit, versa.IdempotencyKey(paymentID))
		exitOn(err)
		fmt.Println(paymentID, item.Value)
	}
	// Output:
	// payment-1 50
	// payment-1 50
	// payment-2 100
}

func ExampleTransact_transfer() {
	ctx, repo := openExample()
	defer repo.Close()
	balances := versa.NewCollection[int](repo)
	for id, balance := range map[string]int{"checking": 100, "savings": 0} {
		_, err := balances.Create(ctx, versa.Key{Partition: "customer/ada", ID: id}, balance)
		exitOn(err)
	}

	moveToSavings := func(tx *versa.Tx) error {
		accounts := balances.In(tx)
		checking, err := accounts.Get("checking")
		if err != nil {
			return err
		}
		if checking < 80 {
			return errors.New("not enough funds")
		}
		if err := accounts.Replace("checking", checking-80); err != nil {
			return err
		}
		return accounts.Update("savings", func(savings *int) error { *savings += 80; return nil })
	}
	fmt.Println(versa.Transact(ctx, repo, "customer/ada", moveToSavings))
	fmt.Println(versa.Transact(ctx, repo, "customer/ada", moveToSavings)) // only 20 are left
	// Output:
	// <nil>
	// not enough funds
}

func Example_retryPolicyOfOneCall() {
	ctx, repo := openExample()
	defer repo.Close()
	key := versa.Key{Partition: "acme", ID: "ada"}

	hurried := retry.WithPolicy(ctx, retry.Policy{MaxAttempts: 2, AttemptTimeout: time.Second})
	_, err := repo.Get(hurried, key)
	fmt.Println(errors.Is(err, versa.ErrNotFound))
	// Output: true
}
