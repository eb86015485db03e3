package keep

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
)

// maxTrials bounds a search for members that must not be kept, and so keeps the time linear.
const maxTrials = 100

var errTangled = errors.New("its type reads too many stored members that it does not write, so they cannot be told from unknown ones; overwrite it with Put")

// vet writes tree with those of the carried members that make no difference to how
// a T reads it. One that does is no unknown member: a custom UnmarshalJSON may
// take it as the former name of a field, and so would undo the edit.
func vet[T any](edited []byte, tree *node, carried map[label]bool) ([]byte, error) {
	want, err := reread[T](edited)
	if err != nil {
		return nil, err
	}
	v := vetting[T]{tree: tree, want: want}
	text := v.text()
	if v.isHarmless(text) {
		return text, nil
	}
	v.dropped = maps.Clone(carried)
	if again, _ := reread[T](edited); !bytes.Equal(again, want) {
		// It reads differently each time, so trials show nothing.
		maps.DeleteFunc(v.dropped, func(l label, _ bool) bool { return l.footing != onGuessed })
		return v.text(), nil
	}
	if !v.admit(labelsOn(onEdited, carried)) || !v.admit(labelsOn(onZeroed, carried)) {
		return nil, errTangled
	}
	v.admit(labelsOn(onGuessed, carried)) // too many that do harm are the deleted keys of a custom map
	return v.text(), nil
}

func labelsOn(f footing, all map[label]bool) []label {
	labels := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(l label) bool { return l.footing != f })
	slices.SortFunc(labels, func(a, b label) int { return cmp.Or(cmp.Compare(a.field, b.field), cmp.Compare(a.name, b.name)) })
	return labels
}

type vetting[T any] struct {
	tree    *node
	want    []byte // how a T reads the edited value alone
	dropped map[label]bool
}

func (v *vetting[T]) text() []byte {
	text, _ := v.tree.appendTo(nil, v.dropped)
	return text
}

func (v *vetting[T]) isHarmless(text []byte) bool {
	got, err := reread[T](text)
	return err == nil && bytes.Equal(got, v.want)
}

func (v *vetting[T]) drop(labels []label, on bool) {
	for _, l := range labels {
		v.dropped[l] = on
	}
}

// admit takes back the harmless among some dropped labels. It reports whether it tried them all.
func (v *vetting[T]) admit(labels []label) bool {
	groups := [][]label{labels}
	for trials := 0; len(groups) > 0 && len(labels) > 0; trials, groups = trials+1, groups[1:] {
		if trials == maxTrials {
			return false
		}
		group := groups[0]
		if v.drop(group, false); v.isHarmless(v.text()) {
			continue
		}
		if v.drop(group, true); len(group) > 1 {
			groups = append(groups, group[:len(group)/2], group[len(group)/2:])
		}
	}
	return true
}
