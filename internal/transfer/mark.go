package transfer

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/row"
)

// A source is a name for the table that rows are copied from. It keeps a copy
// from taking another source's rows for its own, and so from deleting them.
type source struct {
	name      string
	namespace string // empty: that of the target's row
}

// digest identifies the source of a key's row, and some parts that hold no NUL.
func (s source) digest(key driver.Key, parts ...string) [sha256.Size]byte {
	if s.namespace != "" {
		key.Namespace = s.namespace
	}
	text := append(append(append(make([]byte, 0, 256), s.name...), 0), key.Namespace...)
	for _, part := range parts {
		text = append(append(text, 0), part...)
	}
	return sha256.Sum256(text)
}

// markOf returns the id that says that a copy wrote this version of a row. It
// sits in the row's own trail, so it is written with the row or not at all, and
// anyone else's write leaves it naming a version that is gone.
func (s source) markOf(row *driver.Row) []byte {
	sum := s.digest(row.Key, row.Version)
	return sum[:driver.WriteIDSize]
}

// wrote reports whether a row is as a copy from s left it.
func (s source) wrote(row *driver.Row) bool {
	if !row.Exists() {
		return false
	}
	mark := s.markOf(row)
	return bytes.Equal(row.Trail.Origin, mark) || len(without(row.Trail.Old, mark)) < len(row.Trail.Old)
}

// fullList is the size of a list of a trail that can take no more ids.
const fullList = driver.MaxTrailIDs * driver.WriteIDSize

// mark adds the mark to a mutation of a row that was read.
func (s source) mark(m *row.Mutation) {
	switch trail := &m.After.Trail; {
	case m.Before.Version == "":
		trail.Origin = s.markOf(&m.After)
	case len(trail.Old) < fullList:
		trail.Old = slices.Concat(trail.Old, s.markOf(&m.After))
	}
}

// unmark takes the mark out of a row that is about to be overwritten, lest marks pile up.
func (s source) unmark(row *driver.Row) {
	if len(row.Trail.Old) > 0 {
		row.Trail.Old = without(row.Trail.Old, s.markOf(row))
	}
}

func without(list, unwanted []byte) (kept []byte) {
	for id := range slices.Chunk(list, driver.WriteIDSize) {
		if !bytes.Equal(id, unwanted) {
			kept = append(kept, id...)
		}
	}
	return kept
}
