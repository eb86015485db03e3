package keep

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
)

// maxTrials bounds how often the value is decoded again, so that the time stays linear in its size.
const maxTrials = 100

var errAmbiguous = errors.New("its type reads too many stored members that it does not write, so they cannot be told from unknown ones; overwrite it with Put")

// verify returns the JSON of tree, without any restored member that changes how a T decodes it.
// Such a member is not really unknown. For example, a custom UnmarshalJSON may
// read it as the former name of a field, and keeping it would then undo the edit.
func verify[T any](edited []byte, tree *node, restored map[group]bool) ([]byte, error) {
	want, err := reread[T](edited)
	if err != nil {
		return nil, err
	}
	v := verifier[T]{tree: tree, want: want}
	text := v.text()
	if v.isHarmless(text) {
		return text, nil
	}
	v.dropped = maps.Clone(restored)
	if again, _ := reread[T](edited); !bytes.Equal(again, want) {
		// The type decodes differently each time, so comparisons show nothing. Keep the members that are certain.
		maps.DeleteFunc(v.dropped, func(g group, _ bool) bool { return g.parent != inUntyped })
		return v.text(), nil
	}
	if !v.admit(groupsIn(inEdited, restored)) || !v.admit(groupsIn(inZeroed, restored)) {
		return nil, errAmbiguous
	}
	v.admit(groupsIn(inUntyped, restored)) // if too many of these matter, they are the deleted keys of a custom map
	return v.text(), nil
}

func groupsIn(kind parentKind, all map[group]bool) []group {
	groups := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(g group) bool { return g.parent != kind })
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(cmp.Compare(a.field, b.field), cmp.Compare(a.name, b.name)) })
	return groups
}

type verifier[T any] struct {
	tree    *node
	want    []byte // how a T reads the edited value alone
	dropped map[group]bool
}

func (v *verifier[T]) text() []byte {
	text, _ := v.tree.appendTo(nil, v.dropped)
	return text
}

func (v *verifier[T]) isHarmless(text []byte) bool {
	got, err := reread[T](text)
	return err == nil && bytes.Equal(got, v.want)
}

func (v *verifier[T]) drop(groups []group, on bool) {
	for _, g := range groups {
		v.dropped[g] = on
	}
}

// admit bisects dropped groups, and takes back those that are harmless. It reports whether it tried them all.
func (v *verifier[T]) admit(groups []group) bool {
	sets := [][]group{groups}
	for trials := 0; len(sets) > 0 && len(groups) > 0; trials, sets = trials+1, sets[1:] {
		if trials == maxTrials {
			return false
		}
		set := sets[0]
		if v.drop(set, false); v.isHarmless(v.text()) {
			continue
		}
		if v.drop(set, true); len(set) > 1 {
			sets = append(sets, set[:len(set)/2], set[len(set)/2:])
		}
	}
	return true
}
