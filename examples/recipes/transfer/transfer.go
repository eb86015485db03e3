// Package transfer is a recipe: money moves between accounts in different
// partitions, exactly once, whenever the process crashes.
package transfer

import (
	"context"
	"errors"

	"github.com/versa-store/versa"
)

// ErrFunds is returned by Send when the payer has too little.
var ErrFunds = errors.New("not enough funds")

// A Transfer is an order to pay. Its ID is unique among the payer's.
type Transfer struct {
	ID, From, To string
	Amount       int64
}

// balanceID is the ID of an account's balance, in the partition that bears the account's name.
const balanceID = "balance"

// A Bank holds accounts.
type Bank struct {
	repo     versa.Repository
	balances *versa.Collection[int64]
}

// New returns the bank in repo.
func New(repo versa.Repository) *Bank { return &Bank{repo, versa.NewCollection[int64](repo)} }

// Open creates an account.
func (b *Bank) Open(ctx context.Context, name string, balance int64) error {
	_, err := b.balances.Create(ctx, versa.Key{Partition: name, ID: balanceID}, balance)
	return err
}

// Balance returns what an account holds, or versa.ErrNotFound.
func (b *Bank) Balance(ctx context.Context, name string) (int64, error) {
	item, err := b.balances.Get(ctx, versa.Key{Partition: name, ID: balanceID})
	return item.Value, err
}

// Send carries out t. It is safe to call again, from any process, for as long as
// the repository remembers an idempotency key.
func (b *Bank) Send(ctx context.Context, t Transfer) error {
	if t.Amount <= 0 {
		return errors.New("the amount must be above zero")
	}
	return versa.Transact(ctx, b.repo, t.From, func(tx *versa.Tx) error {
		if err := b.balances.In(tx).Update(balanceID, func(balance *int64) error {
			if *balance -= t.Amount; *balance < 0 {
				return ErrFunds
			}
			return nil
		}); err != nil {
			return err
		}
		return b.balances.In(tx.At(t.To)).Update(balanceID, func(balance *int64) error { *balance += t.Amount; return nil })
	}, versa.IdempotencyKey(t.ID))
}
