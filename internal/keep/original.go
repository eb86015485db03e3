package keep

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
)

// An Original is a stored value that is about to be edited as a T. The zero
// Original stands for no value.
type Original[T any] struct {
	stored []byte
	known  []byte // stored, decoded and encoded again; nil if it would not encode
}

// Open decodes stored, which is valid JSON, for editing.
func Open[T any](stored []byte) (T, Original[T], error) {
	value, err := Decode[T](stored)
	if err != nil {
		return value, Original[T]{}, err
	}
	known, _ := Encode(&value) // the edit may be what mends it
	return value, Original[T]{stored, known}, nil
}

// Encode returns the JSON of edited, with the members of the original that T does not know.
func (o Original[T]) Encode(edited *T) ([]byte, error) {
	text, err := Encode(edited)
	if err != nil || bytes.Equal(o.stored, o.known) {
		return text, err
	}
	r := restorer{groups: map[groupKey]*group{}}
	tree := parse(text)
	r.restore(parse(o.stored), parse(o.known), tree, reflect.TypeFor[T]())
	if !r.changed {
		return text, nil
	}
	return verify[T](text, tree, slices.Collect(maps.Values(r.groups)))
}
