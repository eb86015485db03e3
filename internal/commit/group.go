package commit

import (
	"sync"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/row"
)

// A Group is one commit for several transactions, which run one after the other. Each sees what
// those before it wrote. The commit is conditional on every row that any of them has relied on,
// so if it applies, they have all happened at that moment and in that order.
type Group struct {
	writer *Writer

	mu        sync.Mutex // a transaction that was too slow for its turn may still be reading
	stored    map[driver.Key]*driver.Row
	places    map[driver.Key]int // in mutations
	mutations []row.Mutation     // for each key the last write, or else a check
	bytes     int
	writes    bool
}

// NewGroup reads the keys that its transactions are expected to name. They read any others themselves.
func (w *Writer) NewGroup(keys []driver.Key) (*Group, error) {
	rows, err := w.Call.Read(keys, 0)
	g := &Group{writer: w, stored: make(map[driver.Key]*driver.Row, len(keys)), places: make(map[driver.Key]int, len(keys))}
	for i := range rows {
		g.stored[keys[i]] = &rows[i]
	}
	return g, err
}

// lend gives a transaction's key its row, if the group has that. A nil Group has none.
func (g *Group) lend(k *txKey) bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if k.stored = g.stored[k.key]; k.stored == nil {
		return false
	}
	current := k.stored
	if i, ok := g.places[k.key]; ok && g.mutations[i].Effect != row.Check {
		current = &g.mutations[i].After
	}
	k.record = row.Visible(current, g.writer.Table.Now())
	return true
}

// Share returns what a run needs its group to commit: its plan and receipt or, if it failed, checks of what it saw.
// An error is the call's result, and needs no confirmation.
func (tx *Tx) Share() ([]row.Mutation, error) {
	switch {
	case tx.interrupted():
		return nil, tx.err
	case tx.err != nil:
		return tx.writer.Table.checksOf(tx.readSet())
	}
	plan, err := tx.plan()
	if err != nil || !tx.writer.Idempotent() {
		return plan.Mutations, err
	}
	receipt, err := tx.writer.planReceipt(plan.Result)
	return append(plan.Mutations, receipt), err
}

// Fits reports whether the commit stays within its limits with one more share, and has no receipt twice.
func (g *Group) Fits(share []row.Mutation) bool {
	keys, bytes := len(g.mutations), g.bytes
	for i := range share {
		if _, known := g.places[share[i].Key]; !known {
			keys++
		} else if share[i].Key.Kind == driver.Receipt {
			return false
		}
		bytes += g.growth(&share[i])
	}
	return len(g.mutations) == 0 || (keys <= MaxKeys && g.writer.Table.CheckSize(bytes) == nil)
}

// growth returns by how many bytes a mutation makes the commit's values grow.
func (g *Group) growth(m *row.Mutation) int {
	if i, known := g.places[m.Key]; known && m.Effect != row.Check {
		return len(m.After.Value) - len(g.mutations[i].After.Value)
	}
	return len(m.After.Value)
}

// Add takes the share of the transaction whose turn it was.
func (g *Group) Add(share []row.Mutation) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range share {
		g.bytes, g.writes = g.bytes+g.growth(&m), g.writes || m.Effect != row.Check
		switch i, known := g.places[m.Key]; {
		case !known:
			g.stored[m.Key], g.places[m.Key], g.mutations = m.Before.Row, len(g.mutations), append(g.mutations, m)
		case m.Effect != row.Check:
			g.mutations[i] = m
		}
	}
}

// Writes reports whether any share changes a record.
func (g *Group) Writes() bool { return g.writes }

// Commit applies the shares. With ErrLostRace it returns the keys that have changed.
func (g *Group) Commit() (moved []driver.Key, err error) {
	err = g.writer.countLoss(g.writer.Apply(Plan{Mutations: g.mutations}))
	return g.writer.moved(func(key driver.Key) *driver.Row { return g.stored[key] }), err
}
