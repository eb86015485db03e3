package keep

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
)

// A graft carries into an edited value what the stored one has and the known one lacks.
type graft struct {
	changed bool
	labels  map[label]bool // of the members carried
	fields  fieldCache
	within  home
}

// A label groups the carried members that are kept or dropped together.
type label struct {
	home
	name string
}

// A home is the nearest revived member above a carried one, if there is any.
type home struct {
	field   string
	footing footing
}

// A footing says what a carried member rests on. The surest comes first.
type footing int

const (
	onEdited  footing = iota // an object of the edited value
	onZeroed                 // a field whose type shows that the edit zeroed it
	onGuessed                // a member of unknown type, which the edit may have removed
)

// carry changes edited. Known is nil where the type left it out, as omitzero does.
func (g *graft) carry(stored, known, edited *node, of shape) {
	switch {
	case stored.kind() != edited.kind():
	case stored.kind() == '{':
		g.carryMembers(stored, known, edited, of)
	case stored.kind() == '[':
		g.carryElements(stored, known, edited, of.element())
	case known != nil && bytes.Equal(known.text, edited.text) && isRounding(stored, known):
		edited.text, g.changed = stored.text, true
	}
}

func (g *graft) carryMembers(stored, known, edited *node, of shape) {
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
		case e != nil && !e.grafted:
			e.grafted = true
			g.carry(s, k, e, g.fields.member(of, e.name))
		case e == nil && k == nil:
			// Last, where a decoder would let it win, so that vet sees any harm that it can do.
			edited.children = append(edited.children, s)
			s.carried = &label{g.within, s.name}
			g.labels[*s.carried], g.changed = true, true
		case e == nil && len(s.children) > 0 && !of.isMap():
			editedMembers.exact[k.name] = g.revive(s, k, g.fields.member(of, k.name))
			edited.children = append(edited.children, editedMembers.exact[k.name])
		}
	}
}

// revive returns the zero value of a field that the edited value leaves out, as
// a home for its unknown members. That of a pointer, map or slice is null, and takes none.
func (g *graft) revive(stored, known *node, of shape) *node {
	zero, outer := parse(of.zero()), g.within
	zero.name, zero.quotedName, zero.revived, zero.grafted = known.name, known.quotedName, true, true
	if g.within = (home{known.name, onZeroed}); of.Type == nil {
		g.within.footing = onGuessed
	}
	g.carry(stored, known, zero, of)
	g.within = outer
	return zero
}

func (g *graft) carryElements(stored, known, edited *node, element shape) {
	if known == nil || known.kind() != '[' {
		return
	}
	// An UnmarshalJSON may have sorted or filtered the elements.
	inStored := align(stored.children, known.children)
	if len(stored.children) == len(known.children) {
		inStored.pairTheRest()
	}
	for i, k := range align(known.children, edited.children).source {
		if k != unpaired && inStored.source[k] != unpaired {
			g.carry(stored.children[inStored.source[k]], known.children[k], edited.children[i], element)
		}
	}
}

// isRounding reports whether known is only the nearest that Go has to the scalar
// stored: a float, or a string without half a surrogate pair.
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
