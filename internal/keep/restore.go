package keep

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
)

// A restorer copies unknown members into an edited value. It walks three trees at once: the
// stored value, the known one (stored, decoded and encoded again), and the edited one.
// A member is unknown if the stored value has it and the known one does not.
type restorer struct {
	changed bool
	groups  map[group]bool // of the members that it has restored
	fields  fieldCache
	current group // for the members of the object being visited, less their name
}

// A group is the restored members that [verify] keeps or drops together.
type group struct {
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
func (r *restorer) restore(stored, known, edited *node, of shape) {
	switch {
	case stored.kind() != edited.kind():
	case stored.kind() == '{':
		r.restoreMembers(stored, known, edited, of)
	case stored.kind() == '[':
		r.restoreElements(stored, known, edited, of.element())
	case known != nil && bytes.Equal(known.text, edited.text) && isRounding(stored, known):
		edited.text, r.changed = stored.text, true
	}
}

func (r *restorer) restoreMembers(stored, known, edited *node, of shape) {
	knownMembers, editedMembers := indexOf(known), indexOf(edited)
	for _, s := range stored.children {
		k := knownMembers.find(s.name)
		var e *node
		if k != nil {
			e = editedMembers.exact[k.name] // if not there, the edit removed or zeroed it
		} else {
			e = editedMembers.find(s.name)
		}
		switch {
		case e != nil && !e.matched:
			e.matched = true
			r.restore(s, k, e, r.fields.member(of, e.name))
		case e == nil && k == nil:
			// It goes last, where it overrides any other member, so that verify sees its full effect on decoding.
			edited.children = append(edited.children, s)
			s.restored = &group{s.name, r.current.field, r.current.parent}
			r.groups[*s.restored], r.changed = true, true
		case e == nil && len(s.children) > 0 && !of.isMap():
			editedMembers.exact[k.name] = r.placeholder(s, k, r.fields.member(of, k.name))
			edited.children = append(edited.children, editedMembers.exact[k.name])
		}
	}
}

// placeholder returns the zero value of a field that the edited value leaves out, with the field's unknown
// members in it. The zero value of a pointer, map or slice is null, so their unknown members are lost.
func (r *restorer) placeholder(stored, known *node, of shape) *node {
	zero, outer := parse(of.zero()), r.current
	zero.name, zero.quotedName, zero.isPlaceholder, zero.matched = known.name, known.quotedName, true, true
	if r.current = (group{field: known.name, parent: inZeroed}); of.Type == nil {
		r.current.parent = inUntyped
	}
	r.restore(stored, known, zero, of)
	r.current = outer
	return zero
}

func (r *restorer) restoreElements(stored, known, edited *node, element shape) {
	if known == nil || known.kind() != '[' {
		return
	}
	// An UnmarshalJSON may have sorted or filtered the elements.
	inStored := align(stored.children, known.children)
	if len(stored.children) == len(known.children) {
		inStored.pairTheRest() // nothing was added or removed, so these were only spelt differently
	}
	for i, k := range align(known.children, edited.children).source {
		if k != unpaired && inStored.source[k] != unpaired {
			r.restore(stored.children[inStored.source[k]], known.children[k], edited.children[i], element)
		}
	}
}

// isRounding reports whether known differs from stored only because Go cannot hold it
// exactly: a number that a float rounds, or a string with half a surrogate pair.
func isRounding(stored, known *node) bool {
	if stored.kind() != known.kind() || bytes.Equal(stored.text, known.text) {
		return false
	}
	if stored.kind() == '"' {
		return unquote(stored.text) == unquote(known.text)
	}
	for _, bits := range [...]int{64, 32} {
		s, err := strconv.ParseFloat(string(stored.text), bits)
		if k, _ := strconv.ParseFloat(string(known.text), bits); err == nil && s == k {
			return true
		}
	}
	return false
}

// An index finds members as encoding/json finds fields: by name, or else without case.
type index struct{ exact, folded map[string]*node }

func indexOf(object *node) *index {
	x := &index{exact: map[string]*node{}}
	if object != nil && object.kind() == '{' {
		for _, m := range object.children {
			x.exact[m.name] = m
		}
	}
	return x
}

func (x *index) find(name string) *node {
	if m, ok := x.exact[name]; ok {
		return m
	}
	if x.folded == nil {
		x.folded = make(map[string]*node, len(x.exact))
		for _, m := range x.exact {
			// Of several fields that fit, encoding/json takes the first.
			if rival := x.folded[fold(m.name)]; rival == nil || m.position < rival.position {
				x.folded[fold(m.name)] = m
			}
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
