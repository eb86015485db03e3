package erasure

import (
	"errors"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/backlog"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/message"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
)

// Drop removes all that a namespace holds, and the messages that it has added to the queues of
// others. Messages go first, since their handlers may write to the namespace.
func (e *Eraser) Drop(namespace string) error {
	if err := untilNone(func() (bool, error) { return e.dropMessages(namespace) }); err != nil {
		return err
	}
	// The notes of imported messages would keep a later import from restoring them.
	for _, kind := range [...]driver.Kind{driver.Record, driver.Receipt, driver.Note} {
		err := e.scan(driver.Range{Namespace: namespace, Kind: kind}, func(rows []driver.Row) error {
			defer e.advance(len(rows))
			return e.overwrite(row.Keys(rows), deletion)
		})
		if err != nil {
			return err
		}
	}
	return e.finish(nil)
}

// maxPasses bounds the passes over the table or one queue, between which workers move messages, and handlers add new ones.
const maxPasses = 20

var errStillAdding = errors.New("its messages keep coming; stop the namespace's writers, and drop it again")

// untilNone repeats a pass until that finds no message to remove.
func untilNone(pass func() (found bool, _ error)) error {
	for range maxPasses {
		if found, err := pass(); err != nil || !found {
			return err
		}
	}
	return errs.New(errs.ErrConflict, errStillAdding)
}

// dropMessages scans the whole table, since nothing lists the queues. It leaves subscriptions alone, which must hear of the deletions.
func (e *Eraser) dropMessages(namespace string) (found bool, _ error) {
	if err := e.awaitReplicas(); err != nil {
		return false, err
	}
	queues := map[message.Queue]int{} // how many of their rows must go
	err := e.scan(driver.Range{AllNamespaces: true, Kind: driver.Message}, func(rows []driver.Row) error {
		for i := range rows {
			if q := message.QueueOf(rows[i].Key); !q.Changes && (q.Namespace == namespace || message.NamespaceOf(&rows[i]) == namespace) {
				queues[q]++
			}
		}
		e.advance(0)
		return nil
	})
	if err != nil {
		return false, err
	}
	for q, rows := range queues {
		b := &backlog.Backlog{Table: e.Table, Call: e.Call, Queue: q, Scanned: func() { e.advance(0) }}
		if q.Namespace == namespace {
			err = purge(b)
		} else {
			err = withdraw(b, namespace)
		}
		if err != nil {
			return false, err
		}
		e.advance(rows)
	}
	return len(queues) > 0, nil
}

// purge empties one of the namespace's own queues.
func purge(b *backlog.Backlog) error {
	return untilNone(func() (bool, error) {
		if _, err := b.Purge(); err != nil {
			return false, err
		}
		left, err := b.Stats(1)
		return left.Depth+left.SetAside > 0, err
	})
}

// withdraw takes a namespace's messages out of another's queue.
func withdraw(b *backlog.Backlog, namespace string) error {
	if err := b.FinishPurge(); err != nil { // no ticket leads to what that has left
		return err
	}
	return untilNone(func() (bool, error) {
		var seen atomic.Bool
		err := b.Withdraw(func(m *message.Pending) bool {
			if m.Namespace == namespace {
				seen.Store(true)
			}
			return m.Namespace == namespace
		})
		return seen.Load(), err
	})
}

// Namespaces yields each named one that holds a live record, once.
func Namespaces(table *commit.Table, call *request.Call, yield func(string) bool) error {
	seen := map[string]bool{"": true}
	r := driver.Range{AllNamespaces: true, AllPartitions: true, FirstOfEach: true, Limit: pageRows, LiveAt: driver.MicrosOf(table.Now())}
	err := call.Pages(r, func(rows []driver.Row) error {
		for i := range rows {
			if name := rows[i].Key.Namespace; rows[i].Live(r.LiveAt) && !seen[name] {
				if seen[name] = true; !yield(name) {
					return request.ErrEnough
				}
			}
		}
		return nil
	})
	return request.UnlessEnough(err)
}
