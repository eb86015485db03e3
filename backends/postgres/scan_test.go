package postgres_test

import (
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
)

func TestALargeValueIsSearchedForThePhraseButNotParsed(t *testing.T) {
	r := newRig(t)
	store := versa.Driver(r.open(""))
	r.load(4, "json_build_object('other', CASE WHEN i % 2 = 0 THEN 'gold' END, 'pad', repeat('x', CASE WHEN i > 2 THEN 8192 ELSE 1 END))")
	gold := driver.Condition{Path: []string{"tier"}, Operator: driver.In, Operands: []driver.Operand{{Type: driver.String, Text: "gold"}}}
	rows, _, err := store.Scan(t.Context(), driver.Range{Partition: "big", Limit: 10, Where: []driver.Condition{gold}, Phrase: `"gold"`})
	r.ok(err)
	if len(rows) != 1 || rows[0].Key.ID != "000004" {
		t.Errorf("the server sent %d rows, want only the large one that holds the phrase", len(rows))
	}
}
