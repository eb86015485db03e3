package keep

import (
	"encoding/json"
	"reflect"

	"github.com/versa-store/versa/internal/jsonfield"
)

// A shape is the Go type that a JSON value seems to stand for. A custom
// marshaler may make it wrong. The zero shape means that the type is not known.
type shape struct{ reflect.Type }

// kind looks through pointers.
func (s shape) kind() (reflect.Type, reflect.Kind) {
	t := s.Type
	if t == nil {
		return nil, reflect.Invalid
	}
	for t.Kind() == reflect.Pointer && t.Name() == "" { // a named one may point to itself
		t = t.Elem()
	}
	return t, t.Kind()
}

func (s shape) isMap() bool {
	_, kind := s.kind()
	return kind == reflect.Map
}

// element is the shape of what an array, slice or map holds.
func (s shape) element() shape {
	if t, kind := s.kind(); kind == reflect.Array || kind == reflect.Slice || kind == reflect.Map {
		return shape{t.Elem()}
	}
	return shape{}
}

// zero returns the JSON of the zero value, or an empty object if that cannot be had.
func (s shape) zero() (text []byte) {
	text = []byte("{}")
	if s.Type == nil {
		return text
	}
	defer func() { _ = recover() }() // a MarshalJSON may count on omitzero to spare it the zero value
	if encoded, err := json.Marshal(reflect.New(s.Type).Interface()); err == nil {
		return encoded
	}
	return text
}

// A fieldCache holds the fields of struct types, by their names in JSON.
type fieldCache map[reflect.Type]map[string]reflect.StructField

// member is the shape of an object's member, given its name as it is encoded.
func (c fieldCache) member(object shape, name string) shape {
	t, kind := object.kind()
	if kind != reflect.Struct {
		return object.element()
	}
	if c[t] == nil {
		c[t] = jsonfield.Of(t)
	}
	return shape{c[t][name].Type}
}
