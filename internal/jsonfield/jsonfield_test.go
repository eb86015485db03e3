package jsonfield

import (
	"encoding/json"
	"maps"
	"reflect"
	"testing"
)

type (
	left struct {
		Tied, Hidden, Renamed int
		Tagged                string `json:"Contested"`
	}
	Right struct {
		Tied, Contested, Own int
	}
	Named  struct{ Inner int }
	Number int
	Loop   struct {
		*Loop
		Last bool
	}
)

type everything struct {
	left
	*Right
	Named `json:"named"`
	Number
	Loop
	Hidden  string
	Renamed string `json:"other"`
	Skipped int    `json:"-"`
	Dash    int    `json:"-,"` //nolint:staticcheck // This is how encoding/json names a member "-".
	Dotted  int    `json:"example.com/tier"`
	Invalid int    `json:"a€"` //nolint:staticcheck // The test is of what becomes of it.
	Options int    `json:",omitzero"`
	private int
}

func TestOfAgreesWithEncodingJSON(t *testing.T) {
	text, err := json.Marshal(everything{Right: &Right{}, Options: 0, private: 1})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]json.RawMessage{"Options": []byte("0")}
	if err := json.Unmarshal(text, &want); err != nil {
		t.Fatal(err)
	}
	got := map[string]json.RawMessage{}
	for name, f := range Of(reflect.TypeFor[everything]()) {
		if got[name], err = json.Marshal(reflect.Zero(f.Type).Interface()); err != nil {
			t.Fatal(err)
		}
	}
	if !maps.EqualFunc(got, want, func(a, b json.RawMessage) bool { return string(a) == string(b) }) {
		t.Errorf("got %s, want %s", got, want)
	}
}
