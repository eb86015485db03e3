package conflict

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Merge returns base with the changes of both mine and theirs, or an [*Error]
// that names every field that resolve left in dispute. Strings and numbers keep
// their spelling; white space and the order of members may change.
func Merge(base, mine, theirs []byte, resolve Resolver) ([]byte, error) {
	b, baseErr := parse("base", base)
	m, mineErr := parse("mine", mine)
	t, theirsErr := parse("theirs", theirs)
	if err := cmp.Or(baseErr, mineErr, theirsErr); err != nil {
		return nil, err
	}
	merger := merger{resolve: resolve}
	switch err := merger.merge(nil, b, m, t); {
	case err != nil:
		return nil, err
	case merger.disputes != nil:
		return nil, &Error{Base: base, Mine: mine, Theirs: theirs, Fields: merger.disputes}
	case len(merger.out) == 0:
		return nil, fmt.Errorf("conflict: the resolver removed the whole value, and nothing is %w", ErrNotJSON)
	}
	return merger.out, nil
}

type merger struct {
	resolve  Resolver
	disputes []Field
	out      []byte
}

// merge appends the merged value to m.out, or nothing if it is absent. It compares only what
// it does not descend into, so each value is compared a fixed number of times however deep it lies.
func (m *merger) merge(at *step, base, mine, theirs *value) error {
	hasNoBase := base == nil || string(base.Text) == "null" // as an empty Go map often is
	switch {
	case mine.Kind() == '{' && theirs.Kind() == '{' && (base.Kind() == '{' || hasNoBase):
		return m.mergeMembers(at, membersOf(base), membersOf(mine), membersOf(theirs))
	case equal(mine, base), equal(mine, theirs):
		m.out = append(m.out, textOf(theirs)...)
	case equal(theirs, base):
		m.out = append(m.out, textOf(mine)...)
	default:
		return m.resolveField(Field{Base: textOf(base), Mine: textOf(mine), Theirs: textOf(theirs), at: at})
	}
	return nil
}

func (m *merger) mergeMembers(at *step, base, mine, theirs map[string]*value) error {
	either := maps.Clone(mine)
	maps.Copy(either, theirs)
	m.out = append(m.out, '{')
	for _, id := range slices.Sorted(maps.Keys(either)) {
		memberStart := len(m.out)
		m.out = append(append(m.out, either[id].QuotedName...), ':')
		valueStart := len(m.out)
		if err := m.merge(&step{at, either[id].Name}, base[id], mine[id], theirs[id]); err != nil {
			return err
		}
		if len(m.out) == valueStart {
			m.out = m.out[:memberStart]
		} else {
			m.out = append(m.out, ',')
		}
	}
	m.out = append(bytes.TrimSuffix(m.out, []byte(",")), '}')
	return nil
}

func (m *merger) resolveField(f Field) error {
	var text json.RawMessage
	err := ErrUnresolved
	if m.resolve != nil {
		text, err = m.resolve(f)
	}
	switch {
	case errors.Is(err, ErrUnresolved):
		m.disputes = append(m.disputes, f)
		return nil
	case err != nil || text == nil:
		return err
	}
	if err := validate(text); err != nil {
		return fmt.Errorf("conflict: the resolver's value for %.80q is %w: %w", f, ErrNotJSON, err)
	}
	m.out = append(m.out, text...)
	return nil
}

func textOf(v *value) json.RawMessage {
	if v == nil {
		return nil
	}
	return slices.Clip(v.Text)
}
