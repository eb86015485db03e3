package span_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/span"
)

// A process that dies can leave these rows in a table for good, so every later release must read them.
func TestAStoredIntentStandsForItsRow(t *testing.T) {
	key := driver.Key{Partition: "a", ID: "x"}
	intent := driver.Row{Key: key, Format: 2, Version: "intent-1", Value: []byte(`[{"decision":{"partition":"Yg==","kind":3,"id":"RA=="},` +
		`"before":{"format":1,"version":"v1","updatedAt":1,"expiresAt":2,"purgeAt":3,"irregular":true,"trailOrigin":"AQ==","trailOld":"Ag==","trailCurrent":"Aw=="},` +
		`"after":{"format":1,"version":"v2","tombstone":true,"updatedAt":4,"purgeAt":5}},{"n": 1.0},null]`)}
	before := driver.Row{
		Key: key, Format: 1, Version: "v1", Value: []byte(`{"n": 1.0}`), Irregular: true, UpdatedAt: 1, ExpiresAt: 2, PurgeAt: 3,
		Trail: driver.Trail{Origin: []byte{1}, Old: []byte{2}, Current: []byte{3}},
	}
	after := driver.Row{Key: key, Format: 1, Version: "v2", UpdatedAt: 4, PurgeAt: 5}
	undecided := before
	undecided.Undecided = true
	for decision, want := range map[string]driver.Row{
		``:                    undecided,
		`{"committed":false}`: before,
		`{"committed":true,"intents":[{"partition":"YQ==","id":"eA==","version":"intent-1"}]}`: after,
	} {
		table, swaps := memory.NewStore(), []driver.Swap{{Row: intent}}
		if decision != "" {
			swaps = append(swaps, driver.Swap{Row: driver.Row{Key: driver.Key{Partition: "b", Kind: 3, ID: "D"}, Format: 2, Version: "d", Value: []byte(decision)}})
		}
		must(table.Write(t.Context(), swaps))
		if got := must(span.New(table, table.Limits(), time.Now).Read(t.Context(), []driver.Key{key}))[0]; !reflect.DeepEqual(got, want) {
			t.Errorf("with the decision %q: got %+v, want %+v", decision, got, want)
		}
	}
}
