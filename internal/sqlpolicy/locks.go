package sqlpolicy

import (
	"cmp"

	"github.com/versa-store/versa/driver"
)

// LockOrder compares swaps by the order in which a commit locks their rows: first those that expect a row, then those
// that expect none, then the unconditional ones, each by key. Statements that keep to one order cannot deadlock each other by it.
func LockOrder(a, b *driver.Swap) int {
	return cmp.Or(cmp.Compare(lockPhase(a), lockPhase(b)), a.Row.Key.Compare(b.Row.Key))
}

func lockPhase(s *driver.Swap) int {
	switch {
	case s.Expect != "":
		return 0
	case !s.Unconditional:
		return 1
	}
	return 2
}
