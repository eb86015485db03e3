package keep

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

// maxTrials bounds how often the value is decoded again, so that the time stays linear in its size.
const maxTrials = 100

var errAmbiguous = errors.New("its type reads too many stored members that it does not write, so they cannot be told from unknown ones; overwrite it with Put")

// verify returns the JSON of tree, without any restored member that changes how a T decodes it.
// Such a member is not really unknown. For example, a custom UnmarshalJSON may
// read it as the former name of a field, and keeping it would then undo the edit.
func verify[T any](edited []byte, tree *node, groups []*group) ([]byte, error) {
	want, err := reread[T](edited)
	if err != nil {
		return nil, err
	}
	var text []byte
	isHarmless := func() bool {
		text, _ = appendNode(text[:0], tree)
		got, err := reread[T](text)
		return err == nil && bytes.Equal(got, want)
	}
	if isHarmless() {
		return text, nil
	}
	var byParent [inUntyped + 1][]*group
	for _, g := range groups {
		g.dropped, byParent[g.parent] = true, append(byParent[g.parent], g)
	}
	if again, _ := reread[T](edited); !bytes.Equal(again, want) {
		// The type decodes differently each time, so comparisons show nothing. Keep the members that are certain.
		setDropped(slices.Concat(byParent[inEdited], byParent[inZeroed]), false)
	} else if admit(byParent[inEdited], isHarmless) && admit(byParent[inZeroed], isHarmless) {
		admit(byParent[inUntyped], isHarmless) // if too many of these matter, they are the deleted keys of a custom map
	} else {
		return nil, errAmbiguous
	}
	text, _ = appendNode(nil, tree)
	return text, nil
}

// admit bisects dropped groups, and takes back those that are harmless. It reports whether it tried them all.
func admit(groups []*group, isHarmless func() bool) bool {
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Or(cmp.Compare(a.field, b.field), cmp.Compare(a.name, b.name)) })
	sets := [][]*group{groups}
	for trials := 0; len(sets) > 0 && len(groups) > 0; trials, sets = trials+1, sets[1:] {
		if trials == maxTrials {
			return false
		}
		set := sets[0]
		if setDropped(set, false); isHarmless() {
			continue
		}
		if setDropped(set, true); len(set) > 1 {
			sets = append(sets, set[:len(set)/2], set[len(set)/2:])
		}
	}
	return true
}

func setDropped(groups []*group, dropped bool) {
	for _, g := range groups {
		g.dropped = dropped
	}
}

// appendNode writes n without the restored members that are dropped, and the
// placeholders that then hold none. It reports whether it wrote any restored member.
func appendNode(out []byte, n *node) (_ []byte, hasRestored bool) {
	if n.State.restored != nil || len(n.Children) == 0 {
		return append(out, n.Text...), n.State.restored != nil
	}
	out = append(out, n.Text[0])
	start := len(out)
	for _, child := range n.Children {
		if g := child.State.restored; g != nil && g.dropped {
			continue
		}
		longer := out
		if len(out) > start {
			longer = append(longer, ',')
		}
		if child.QuotedName != nil {
			longer = append(append(longer, child.QuotedName...), ':')
		}
		if longer, holds := appendNode(longer, child); holds || !child.State.isPlaceholder {
			out, hasRestored = longer, hasRestored || holds
		} else {
			out = longer[:len(out)]
		}
	}
	return append(out, n.Text[len(n.Text)-1]), hasRestored
}
