package span_test

import (
	"context"
	"testing"
	"time"

	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/span"
	"github.com/versa-store/versa/retry"
)

// A doublingMerger delivers each batch twice, and returns the second reply.
type doublingMerger struct{ driver.Store }

func (d doublingMerger) WriteEach(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if _, err := d.Store.(driver.Merger).WriteEach(ctx, swaps); err != nil {
		return nil, err
	}
	return d.Store.(driver.Merger).WriteEach(ctx, swaps)
}

// Busy means "not applied", so the core would report a clean failure if its next attempt failed.
func TestASwapRefusedByItsOwnCopyIsNotBusy(t *testing.T) {
	inner := doublingMerger{memory.NewStore()}
	store := span.New(inner, driver.Limits{ReadKeys: 100}, time.Now).Extended(inner).(driver.Merger)
	row := driver.Row{Key: driver.Key{Partition: "p", ID: "a"}, Format: driver.Format, Version: "v1", Value: []byte(`1`)}
	results, err := store.WriteEach(t.Context(), []driver.Swap{{Row: row}})
	if err != nil || results[0].Outcome != driver.Refused {
		t.Fatalf("got %+v and the error %v, want a refusal", results, err)
	}
}

// A purgingStore refuses the first write as if a copy of it had gone before, and replies
// two hours later. By then the row has been deleted and purged, so its key is free again.
type purgingStore struct {
	driver.Store
	now    time.Time
	writes int
}

func (p *purgingStore) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if p.writes++; p.writes > 1 {
		return p.Store.Write(ctx, swaps)
	}
	p.now = p.now.Add(2 * time.Hour)
	return driver.Results(len(swaps), driver.Refused), nil
}

func TestARefusedInsertIsNotSentAgainAfterAFreeze(t *testing.T) {
	inner := &purgingStore{Store: memory.NewStore(), now: time.Now()}
	store := span.New(inner, driver.Limits{ReadKeys: 100}, func() time.Time { return inner.now })
	row := driver.Row{Key: driver.Key{Partition: "p", ID: "a"}, Format: driver.Format, Version: "v1", Value: []byte(`1`)}
	_, err := store.Write(t.Context(), []driver.Swap{{Row: row}})
	if inner.writes != 1 || err == nil || retry.ClassOf(err) != retry.PerhapsApplied {
		t.Fatalf("got %d writes and the error %v, want one that is perhaps applied", inner.writes, err)
	}
}
