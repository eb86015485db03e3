package filter

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

type (
	Audit struct {
		CreatedAt time.Time `json:"created_at"`
	}
	Meta struct {
		Owner string `json:"owner"`
	}
	address struct {
		City  string `json:"city"`
		Line1 string `json:"line1"`
	}
	// These two have JSON that their fields do not show.
	writesItself struct{ Cents int }
	readsItself  struct{ Name string }
	selfPointer  *selfPointer
)

func (writesItself) MarshalJSON() ([]byte, error) { return []byte(`{"cents":1}`), nil }
func (*readsItself) UnmarshalJSON([]byte) error   { return nil }

type order struct {
	*Audit
	Meta     `json:"meta"`
	ID       string             `json:"id"`
	Total    int                `json:"total"`
	Quantity int                `json:"qty,omitempty"`
	Ship     **address          `json:"ship"`
	Stops    []address          `json:"stops"`
	ByName   map[string]address `json:"by_name"`
	Extra    any                `json:"extra"`
	Raw      json.RawMessage    `json:"raw"`
	Price    writesItself       `json:"price"`
	Buyer    readsItself        `json:"buyer"`
	Host     netip.Addr         `json:"host"`
	Parent   *order             `json:"parent"`
	Loop     selfPointer        `json:"loop"`
	Tier     string             `json:"example.com/tier"`
	Secret   string             `json:"-"`
	Untagged int
}

func check[T any](t *testing.T, field string) error {
	t.Helper()
	path, err := ParsePath(field)
	if err != nil {
		t.Fatal(err)
	}
	return path.Check(reflect.TypeFor[T]())
}

func TestCheckAdmitsWhatARecordMayHold(t *testing.T) {
	for _, field := range []string{
		"total", "qty", "Untagged", "created_at", "meta.owner", "ship.city", "stops", "by_name.Any.city", "parent.parent.total", `."example.com/tier"`,
		"extra.Any.thing", "raw.Any.thing", "price.cents", "buyer.name", "loop.a",
		"plan", "plan.Total", "ship.zip", "ship.line2", "totals", "stop", "_id", "uid", "secret", "owner",
	} {
		if err := check[order](t, field); err != nil {
			t.Errorf("%s: %v", field, err)
		}
	}
	for _, err := range []error{check[any](t, "A.b"), check[json.RawMessage](t, "A.b"), check[map[string]any](t, "A.b"), check[*order](t, "total")} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestCheckNamesWhatWasMeant(t *testing.T) {
	for field, want := range map[string]string{
		"Total": `mean "total"?`, "TOTAL": `mean "total"?`, "Quantity": `mean "qty"?`, "untagged": `mean "Untagged"?`,
		"totl": `mean "total"?`, "toatl": `mean "total"?`, "totla": `mean "total"?`, "tottal": `mean "total"?`,
		"CreatedAt": `mean "created_at"?`, "createdAt": `mean "created_at"?`, "Audit.created_at": `mean "created_at"?`,
		"Meta.Owner": `mean "meta.owner"?`, "ship.City": `mean "ship.city"?`, "Ship.zip": `mean "ship.zip"?`,
		"ByName.Any.City": `mean "by_name.Any.city"?`, "Extra.Any.thing": `mean "extra.Any.thing"?`,
		"Tier": `mean ".\"example.com/tier\""?`, "example.com/tier": `mean ".\"example.com/tier\""?`,
		"total.cents": `"total" is of the type int`, "stops.city": `"stops" is of the type []`, "stops.0": "only through objects",
		"host.z": "no members", "Secret": "never stored",
	} {
		if err := check[order](t, field); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", field, err, want)
		}
	}
	if err := check[int](t, "n"); err == nil || !strings.Contains(err.Error(), "the value is of the type int") {
		t.Errorf("got %v", err)
	}
}
