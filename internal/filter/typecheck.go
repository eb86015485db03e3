package filter

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/versa-store/versa/internal/jsonfield"
)

// Check returns why p cannot be meant as a field of the JSON that a Go type is stored as.
//
// A name that a struct lacks is not enough, since records may hold members that
// only another program knows. It is a mistake when it stands for one of the
// struct's own fields. Nothing is known of what lies within an interface, or a
// type that encodes or decodes itself.
func (p Path) Check(t reflect.Type) error {
	meant := make(Path, 0, len(p))
	for i, name := range p {
		if t = structureOf(t); t == nil {
			meant = append(meant, p[i:]...)
			break
		}
		switch {
		case implements[encoding.TextMarshaler](t), t.Kind() != reflect.Struct && t.Kind() != reflect.Map:
			return fmt.Errorf("%s is of the type %v, which has no members in JSON; a path leads only through objects", meant.describe(), t)
		case t.Kind() == reflect.Map:
			meant, t = append(meant, name), t.Elem()
		case isLeftOut(t, name):
			return fmt.Errorf(`the field %s of %v is tagged json:"-", and so is never stored`, name, t)
		case i+1 < len(p) && isFlattened(t, name):
			continue
		case needsQuotes(t, p[i:]):
			return append(meant, strings.Join(p[i:], ".")).suggest()
		default:
			name, t = memberMeant(t, name)
			meant = append(meant, name)
		}
	}
	if !slices.Equal(meant, p) {
		return meant.suggest()
	}
	return nil
}

func (p Path) suggest() error {
	return fmt.Errorf("the type has no such field in JSON; did you mean %q?", p)
}

func (p Path) describe() string {
	if len(p) == 0 {
		return "the value"
	}
	return fmt.Sprintf("%q", p)
}

// structureOf looks through pointers. It returns nil where the type does not tell what its JSON holds.
func structureOf(t reflect.Type) reflect.Type {
	t = jsonfield.Indirect(t)
	if t == nil || t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface || implements[json.Marshaler](t) || implements[json.Unmarshaler](t) {
		return nil
	}
	return t
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// goField returns the field of a struct with a name in Go, unless a member has that name in JSON.
func goField(t reflect.Type, name string) (reflect.StructField, bool) {
	if _, isMember := jsonfield.Of(t)[name]; isMember {
		return reflect.StructField{}, false
	}
	f, ok := t.FieldByName(name)
	return f, ok && f.IsExported()
}

func isLeftOut(t reflect.Type, name string) bool {
	f, ok := goField(t, name)
	return ok && f.Tag.Get("json") == "-"
}

// isFlattened reports an embedded struct whose fields are stored as those of t.
func isFlattened(t reflect.Type, name string) bool {
	f, ok := goField(t, name)
	return ok && f.Anonymous && f.Tag.Get("json") == ""
}

// needsQuotes reports a path that is the name of one member, split at its dots.
func needsQuotes(t reflect.Type, p Path) bool {
	fields := jsonfield.Of(t)
	return fields[p[0]].Type == nil && fields[strings.Join(p, ".")].Type != nil
}

// memberMeant returns the member of a struct that name is, or stands for, and its type.
// If there is none, it returns name and nil.
func memberMeant(t reflect.Type, name string) (string, reflect.Type) {
	fields := jsonfield.Of(t)
	if f, ok := fields[name]; ok {
		return name, f.Type
	}
	members := slices.Sorted(maps.Keys(fields))
	for _, resembles := range []func(member string) bool{
		func(member string) bool { return name == fields[member].Name },
		func(member string) bool { return fold(name) == fold(member) },
		func(member string) bool { return isTypo(fold(name), fold(member)) },
	} {
		if i := slices.IndexFunc(members, resembles); i >= 0 {
			return members[i], fields[members[i]].Type
		}
	}
	return name, nil
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// fold makes CreatedAt, createdAt and created_at the same. A separator in front stays, as in _id.
func fold(name string) string {
	first := min(1, len(name))
	return strings.ToLower(name[:first] + withoutSeparators.Replace(name[first:]))
}

// isTypo reports whether name is member with one letter wrong, missing or added, or with two
// neighbours exchanged. Short names, and those that end differently (tag and tags,
// line1 and line2), are too often different members.
func isTypo(name, member string) bool {
	if min(len(name), len(member)) < 4 || len(name) > len(member)+1 {
		return false
	}
	for i := range len(member) - 1 {
		if name == member[:i]+member[i+1:i+2]+member[i:i+1]+member[i+2:] {
			return true
		}
	}
	return name[len(name)-1] == member[len(member)-1] && levenshtein.ComputeDistance(name, member) == 1
}
