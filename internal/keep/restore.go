package keep

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/versa-store/versa/internal/jsonfield"
	"github.com/versa-store/versa/internal/jsonscan"
)

type node = jsonscan.Node[state]

var parse = jsonscan.Parse[state]

// A state is what has been done to a node of the edited value.
type state struct {
	restored      *group // set if it is an unknown member that was copied in
	isPlaceholder bool   // it is a zero value that is there only to hold restored members
	matched       bool   // it is a member that has been matched with a stored one
}

// A restorer copies unknown members into an edited value. It walks three trees at once: the
// stored value, the known one (stored, decoded and encoded again), and the edited one.
// A member is unknown if the stored value has it and the known one does not.
type restorer struct {
	changed bool
	groups  map[groupKey]*group
	current groupKey // for the members of the object being visited, less their name
}

// A group is the restored members that [verify] keeps or drops together.
type group struct {
	groupKey
	dropped bool
}

type groupKey struct {
	name   string
	field  string // the nearest placeholder above them, if there is one
	parent parentKind
}

// A parentKind says how certain it is that the object around a restored member survived the edit.
type parentKind int

const (
	inEdited  parentKind = iota // the edited value has the object
	inZeroed                    // it is left out, and its type shows that the edit only zeroed it
	inUntyped                   // it is left out, and without a type that may mean zeroed or removed
)

// restore changes edited. The known node is nil where the type left it out, as omitzero does.
// The value seems to stand for the Go type of, which is nil if it is not known. A custom marshaler may make it wrong.
func (r *restorer) restore(stored, known, edited *node, of reflect.Type) {
	switch {
	case stored.Kind() != edited.Kind():
	case stored.Kind() == '{':
		r.restoreMembers(stored, known, edited, of)
	case stored.Kind() == '[':
		r.restoreElements(stored, known, edited, jsonfield.TypeWithin(of, ""))
	case known != nil && bytes.Equal(known.Text, edited.Text) && isRounding(stored, known):
		edited.Text, r.changed = stored.Text, true
	}
}

func (r *restorer) restoreMembers(stored, known, edited *node, of reflect.Type) {
	knownMembers, editedMembers := indexOf(known), indexOf(edited)
	for _, s := range stored.Children {
		k := knownMembers.find(s.Name)
		var e *node
		if k != nil {
			e = editedMembers.exact[k.Name] // if not there, the edit removed or zeroed it
		} else {
			e = editedMembers.find(s.Name)
		}
		switch {
		case e != nil && !e.State.matched:
			e.State.matched = true
			r.restore(s, k, e, jsonfield.TypeWithin(of, e.Name))
		case e == nil && k == nil:
			// It goes last, where it overrides any other member, so that verify sees its full effect on decoding.
			edited.Children = append(edited.Children, s)
			s.State.restored, r.changed = r.groupOf(s.Name), true
		case e == nil && len(s.Children) > 0 && (of == nil || jsonfield.Indirect(of).Kind() != reflect.Map):
			editedMembers.exact[k.Name] = r.placeholder(s, k, jsonfield.TypeWithin(of, k.Name))
			edited.Children = append(edited.Children, editedMembers.exact[k.Name])
		}
	}
}

func (r *restorer) groupOf(name string) *group {
	key := groupKey{name, r.current.field, r.current.parent}
	if r.groups[key] == nil {
		r.groups[key] = &group{groupKey: key}
	}
	return r.groups[key]
}

// placeholder returns the zero value of a field that the edited value leaves out, with the field's unknown
// members in it. The zero value of a pointer, map or slice is null, so their unknown members are lost.
func (r *restorer) placeholder(stored, known *node, of reflect.Type) *node {
	zero, outer := parse(zeroOf(of)), r.current
	zero.Name, zero.QuotedName, zero.State = known.Name, known.QuotedName, state{isPlaceholder: true, matched: true}
	if r.current = (groupKey{field: known.Name, parent: inZeroed}); of == nil {
		r.current.parent = inUntyped
	}
	r.restore(stored, known, zero, of)
	r.current = outer
	return zero
}

// zeroOf returns the JSON of a type's zero value, or an empty object if that cannot be had.
func zeroOf(t reflect.Type) (text []byte) {
	text = []byte("{}")
	if t == nil {
		return text
	}
	defer func() { _ = recover() }() // a MarshalJSON may count on omitzero to spare it the zero value
	if encoded, err := json.Marshal(reflect.New(t).Interface()); err == nil {
		return encoded
	}
	return text
}

func (r *restorer) restoreElements(stored, known, edited *node, element reflect.Type) {
	if known.Kind() != '[' {
		return
	}
	// An UnmarshalJSON may have sorted or filtered the elements.
	inStored := align(stored.Children, known.Children)
	if len(stored.Children) == len(known.Children) {
		inStored.pairTheRest() // nothing was added or removed, so these were only spelt differently
	}
	for i, k := range align(known.Children, edited.Children).source {
		if k != unpaired && inStored.source[k] != unpaired {
			r.restore(stored.Children[inStored.source[k]], known.Children[k], edited.Children[i], element)
		}
	}
}

// isRounding reports whether known differs from stored only because Go cannot hold it
// exactly: a number that a float rounds, or a string with half a surrogate pair.
func isRounding(stored, known *node) bool {
	if stored.Kind() != known.Kind() || bytes.Equal(stored.Text, known.Text) {
		return false
	}
	if stored.Kind() == '"' {
		return jsonscan.Unquote(stored.Text) == jsonscan.Unquote(known.Text)
	}
	for _, bits := range [...]int{64, 32} {
		s, err := strconv.ParseFloat(string(stored.Text), bits)
		if k, _ := strconv.ParseFloat(string(known.Text), bits); err == nil && s == k {
			return true
		}
	}
	return false
}

// An index finds members as encoding/json finds fields: by name, or else without case.
type index struct {
	members       []*node
	exact, folded map[string]*node
}

func indexOf(object *node) *index {
	x := &index{members: object.Members(), exact: map[string]*node{}}
	for _, m := range x.members {
		x.exact[m.Name] = m
	}
	return x
}

func (x *index) find(name string) *node {
	if m, ok := x.exact[name]; ok {
		return m
	}
	if x.folded == nil {
		x.folded = make(map[string]*node, len(x.exact))
		for _, m := range slices.Backward(x.members) { // of several fields that fit, encoding/json takes the first
			x.folded[fold(m.Name)] = x.exact[m.Name]
		}
	}
	return x.folded[fold(name)]
}

// fold gives two names the same result exactly if strings.EqualFold holds of them.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		for next := unicode.SimpleFold(r); next > r; next = unicode.SimpleFold(r) {
			r = next
		}
		return r
	}, name)
}
