package versa_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/versatest"
)

func TestATransactWhoseIDsHoldTheTimeIsRepeatedAfterAnUnknownOutcome(t *testing.T) {
	repo := versatest.New(t)
	events := versa.NewCollection[string](repo)
	logTwice := func(partition string, now func(versa.TxCollection[string]) time.Time) error {
		log := func() error {
			return versa.Transact(t.Context(), repo, partition, func(tx *versa.Tx) error {
				return events.In(tx).Create(fmt.Sprint(now(events.In(tx)).UnixNano()), "paid")
			}, versa.IdempotencyKey("payment"))
		}
		repo.LoseNextOutcome(versatest.Applied)
		wantError(t, log(), versa.ErrOutcomeUnknown)
		repo.Advance(time.Second)
		err := log()
		if page := succeed(repo.List(t.Context(), versa.Query{Partition: partition})); len(page.Records) != 1 {
			t.Errorf("%s: %d events, want 1", partition, len(page.Records))
		}
		return err
	}
	wantError(t, logTwice("by the transaction's clock", versa.TxCollection[string].Now), nil)

	err := logTwice("by another", func(versa.TxCollection[string]) time.Time { return repo.Now() })
	e, ok := errors.AsType[*versa.Error](err)
	if !ok || !errors.Is(e.Kind, versa.ErrKeyReused) || !strings.Contains(e.Error(), "was applied") || !strings.Contains(e.Error(), "Tx.Now") {
		t.Errorf("got %v, want an ErrKeyReused that says what happened, and names Tx.Now", err)
	}
}
