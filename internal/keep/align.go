package keep

import (
	"cmp"
	"slices"
	"strings"
)

const unpaired = -1

// An alignment says which element of an array each element of its edited form came from.
// It follows the rules in docs/collections.md, in their order: an equal element, then one that
// shares an ID or another unique member, then the one in the same place unless it was replaced.
type alignment struct {
	before, after []*node
	source        []int  // for each of after, an index into before, or unpaired
	taken         []bool // for each of before
}

func align(before, after []*node) *alignment {
	a := &alignment{before, after, slices.Repeat([]int{unpaired}, len(after)), make([]bool, len(before))}
	a.pairUnmoved()
	if slices.Contains(a.source, unpaired) && slices.Contains(a.taken, false) {
		a.pairMoved()
		a.pairByMembers()
		a.pairByPosition()
	}
	return a
}

// pair joins two elements unless either is already paired.
func (a *alignment) pair(from, to int) {
	if !a.taken[from] && a.source[to] == unpaired {
		a.taken[from], a.source[to] = true, from
	}
}

// pairUnmoved pairs equal elements that are in the same place, counted from either end. It comes
// first because elements that look equal to the type may have different unknown members.
func (a *alignment) pairUnmoved() {
	shift := len(a.before) - len(a.after)
	pairIfEqual := func(from, to int) bool {
		equal := from >= 0 && from < len(a.before) && a.before[from].Hash == a.after[to].Hash
		if equal {
			a.pair(from, to)
		}
		return equal
	}
	for to := range a.after {
		if !pairIfEqual(to, to) && shift != 0 {
			break
		}
	}
	for to := len(a.after) - 1; to >= 0 && pairIfEqual(to+shift, to); {
		to--
	}
}

func (a *alignment) pairMoved() {
	free := map[uint64][]int{}
	for from, element := range a.before {
		if !a.taken[from] {
			free[element.Hash] = append(free[element.Hash], from)
		}
	}
	for to, element := range a.after {
		if equals := free[element.Hash]; a.source[to] == unpaired && len(equals) > 0 {
			a.pair(equals[0], to)
			free[element.Hash] = equals[1:]
		}
	}
}

// pairByMembers pairs objects that share a member which no other element has. An object may share such
// members with several, as when it takes over another's quantity, so the strongest and nearest match wins.
func (a *alignment) pairByMembers() {
	type match struct{ from, to, weight int }
	var matches []match
	ownerBefore, ownerAfter := owners(a.before), owners(a.after)
	for to, element := range a.after {
		weights := map[int]int{}
		for _, m := range element.Members() {
			hash := m.MemberHash()
			if from, ok := ownerBefore[hash]; ok && from != unpaired && ownerAfter[hash] == to {
				weights[from] += weightOf(m)
			}
		}
		for from, weight := range weights {
			matches = append(matches, match{from, to, weight})
		}
	}
	distance := func(m match) int { return max(m.from-m.to, m.to-m.from) }
	slices.SortFunc(matches, func(x, y match) int {
		return cmp.Or(y.weight-x.weight, distance(x)-distance(y), x.to-y.to, x.from-y.from)
	})
	idsBefore, idsAfter := idsOf(a.before), idsOf(a.after)
	for _, m := range matches {
		if !differ(idsBefore[m.from], idsAfter[m.to]) {
			a.pair(m.from, m.to)
		}
	}
}

// owners maps the hash of each member to the one element that has it, or to unpaired if several do.
func owners(elements []*node) map[uint64]int {
	owner := map[uint64]int{}
	for i, element := range elements {
		for _, m := range element.Members() {
			hash := m.MemberHash()
			if _, shared := owner[hash]; shared {
				owner[hash] = unpaired
			} else {
				owner[hash] = i
			}
		}
	}
	return owner
}

// weightOf says how well a member identifies its object. An edit changes text less often than numbers.
func weightOf(member *node) int {
	switch {
	case isID(member):
		return 1 << 20
	case member.Kind() == '"':
		return 4
	}
	return 1
}

// pairByPosition pairs each remaining element with the one that stood in its place.
func (a *alignment) pairByPosition() {
	from := -1
	for to, source := range a.source {
		if from++; source != unpaired {
			from = source
		} else if from < len(a.before) && !a.taken[from] && !isReplaced(a.before[from], a.after[to]) {
			a.pair(from, to)
		}
	}
}

// pairTheRest pairs what is left in order, between arrays of one length.
func (a *alignment) pairTheRest() {
	from := 0
	for to := range a.after {
		for ; a.source[to] == unpaired; from++ {
			a.pair(from, to)
		}
	}
}

// isReplaced reports whether after is another thing altogether: it has another
// ID, or it has several members, some text among them, and every one is new.
func isReplaced(before, after *node) bool {
	if from, to := idOf(before), idOf(after); from != nil && to != nil {
		return differ(from, to)
	}
	members, was, hasText := after.Members(), indexOf(before), false
	for _, m := range members {
		old := was.exact[m.Name]
		if old != nil && old.Hash == m.Hash {
			return false
		}
		hasText = hasText || (old != nil && m.Kind() == '"')
	}
	return hasText && min(len(members), len(before.Children)) > 1
}

func isID(member *node) bool { return strings.EqualFold(member.Name, "id") }

// idOf returns an object's member named "id", unless it has the zero value.
func idOf(element *node) *node {
	for _, m := range element.Members() {
		if isID(m) && !slices.Contains([]string{`""`, "0", "null"}, string(m.Text)) {
			return m
		}
	}
	return nil
}

func idsOf(elements []*node) []*node {
	ids := make([]*node, len(elements))
	for i, element := range elements {
		ids[i] = idOf(element)
	}
	return ids
}

func differ(a, b *node) bool { return a != nil && b != nil && a.Hash != b.Hash }
