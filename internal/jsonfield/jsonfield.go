// Package jsonfield says which members encoding/json makes of a struct type.
// The standard library does not export that.
package jsonfield

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// A candidate is a field that claims a member's name.
type candidate struct {
	reflect.StructField
	depth  int // of embedding
	tagged bool
}

var cache sync.Map // what Of has returned for each type

// Of returns the fields of a struct type by their names in JSON, those of embedded
// structs included. The caller must not change the map.
func Of(t reflect.Type) map[string]reflect.StructField {
	if fields, ok := cache.Load(t); ok {
		return fields.(map[string]reflect.StructField)
	}
	claims := map[string][]candidate{}
	collect([]reflect.Type{t}, claims)
	fields := make(map[string]reflect.StructField, len(claims))
	for name, rivals := range claims {
		slices.SortFunc(rivals, precedence)
		if len(rivals) == 1 || precedence(rivals[0], rivals[1]) < 0 {
			fields[name] = rivals[0].StructField
		}
	}
	cache.Store(t, fields)
	return fields
}

// Indirect looks through pointers, but not through named ones, which may point to themselves.
func Indirect(t reflect.Type) reflect.Type {
	for t != nil && t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	return t
}

// TypeWithin returns the type of a struct's member, or of whatever a map, slice or array holds. Otherwise it returns nil.
func TypeWithin(t reflect.Type, member string) reflect.Type {
	switch t = Indirect(t); {
	case t == nil:
	case t.Kind() == reflect.Struct:
		return Of(t)[member].Type
	case t.Kind() == reflect.Map, t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return t.Elem()
	}
	return nil
}

// precedence puts the least deeply embedded field first, and then a tagged one. In a tie, neither is encoded.
func precedence(a, b candidate) int {
	switch {
	case a.depth != b.depth || a.tagged == b.tagged:
		return cmp.Compare(a.depth, b.depth)
	case a.tagged:
		return -1
	}
	return 1
}

// collect adds the claims of the last of structs, each of which embeds the next.
func collect(structs []reflect.Type, claims map[string][]candidate) {
	for f := range structs[len(structs)-1].Fields() {
		t := f.Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		embedsStruct := f.Anonymous && t.Kind() == reflect.Struct
		switch tagged := taggedName(f); {
		case f.Tag.Get("json") == "-", !f.IsExported() && !embedsStruct:
		case tagged != "" || !embedsStruct:
			name := cmp.Or(tagged, f.Name)
			claims[name] = append(claims[name], candidate{f, len(structs), tagged != ""})
		case !slices.Contains(structs, t):
			collect(append(structs, t), claims)
		}
	}
}

// taggedName returns the name in a field's tag, unless encoding/json ignores it.
func taggedName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	for _, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r) {
			return ""
		}
	}
	return name
}
