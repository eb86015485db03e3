package sqlstore

import (
	"context"
	"errors"

	"github.com/versa-store/versa/driver"
)

// A Link's Begin sets a savepoint, and its Commit first releases that. If it is
// gone, Commit returns [driver.ErrTxEnded].
const (
	SetSavepoint     = "SAVEPOINT versa_transaction"
	ReleaseSavepoint = "RELEASE SAVEPOINT versa_transaction"
)

// A transaction is the [driver.Tx] of a session.
type transaction struct {
	*hold
	mayHaveCommitted bool // by the caller's own SQL; guarded by mu
}

// admit comes before each of the caller's statements. It needs t.mu.
func (t *transaction) admit(query string) error {
	mayCommit, err := t.link.Admit(query)
	t.mayHaveCommitted = t.mayHaveCommitted || mayCommit
	return t.note(err)
}

func (t *transaction) Read(ctx context.Context, keys []driver.Key) (rows []driver.Row, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		rows, err = t.link.Read(ctx, keys)
		return t.note(err)
	})
	return rows, err
}

func (t *transaction) Write(ctx context.Context, swaps []driver.Swap) (results []driver.Result, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		results, err = t.link.Write(ctx, swaps)
		return t.note(err)
	})
	return results, err
}

func (t *transaction) Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		if rows, next, err = t.link.Scan(ctx, r); errors.Is(err, driver.ErrBadToken) {
			return err
		}
		return t.note(err)
	})
	return rows, next, err
}

func (t *transaction) Commit(ctx context.Context) error {
	return t.run(ctx, func(ctx context.Context) error {
		err := t.link.Commit(ctx)
		_ = t.note(err) // what that returns would deny a commit in doubt
		return err
	})
}

func (t *transaction) Failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

// Limits is not asked of a transaction, which has those of its store.
func (t *transaction) Limits() driver.Limits { return driver.Limits{} }

func (t *transaction) Close() error {
	err := t.hold.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mayHaveCommitted {
		return driver.ErrTxEnded
	}
	return err
}
