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
	merged, err := merger.merge(nil, b, m, t)
	switch {
	case err != nil:
		return nil, err
	case merger.disputes != nil:
		return nil, &Error{Base: base, Mine: mine, Theirs: theirs, Fields: merger.disputes}
	case merged == nil:
		return nil, fmt.Errorf("conflict: the resolver removed the whole value, and nothing is %w", ErrNotJSON)
	}
	return merged.appendTo(nil), nil
}

type merger struct {
	resolve  Resolver
	disputes []Field
}

// merge compares only what it does not descend into, so each value is compared
// a fixed number of times however deep it lies.
func (m *merger) merge(at *step, base, mine, theirs *value) (*value, error) {
	switch {
	case mine.isObject() && theirs.isObject() && (base.isObject() || base.isNothing()):
		return m.mergeMembers(at, base, mine, theirs)
	case equal(mine, base), equal(mine, theirs):
		return theirs, nil
	case equal(theirs, base):
		return mine, nil
	}
	return m.resolveField(Field{Base: base.raw(), Mine: mine.raw(), Theirs: theirs.raw(), at: at})
}

func (m *merger) mergeMembers(at *step, base, mine, theirs *value) (*value, error) {
	members := maps.Clone(mine.members)
	maps.Copy(members, theirs.members)
	for _, id := range slices.Sorted(maps.Keys(members)) {
		name := members[id].name
		merged, err := m.merge(&step{at, name.token.(string)}, base.member(id), mine.member(id), theirs.member(id))
		if err != nil {
			return nil, err
		}
		if members[id] = (member{name, merged}); merged == nil {
			delete(members, id)
		}
	}
	return &value{members: members}, nil
}

func (m *merger) resolveField(f Field) (*value, error) {
	var text json.RawMessage
	err := ErrUnresolved
	if m.resolve != nil {
		text, err = m.resolve(f)
	}
	switch {
	case errors.Is(err, ErrUnresolved):
		m.disputes = append(m.disputes, f)
		return nil, nil
	case err != nil || text == nil:
		return nil, err
	}
	if err := validate(text); err != nil {
		return nil, fmt.Errorf("conflict: the resolver's value for %.80q is %w: %w", f, ErrNotJSON, err)
	}
	return &value{text: bytes.Clone(text)}, nil
}
