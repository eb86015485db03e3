package versa

import (
	"bytes"
	"context"
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/merge"
	"github.com/versa-store/versa/retry"
)

// maxSharedKeys is the most keys of a read or a commit that shares its request. A larger one gains little.
const maxSharedKeys = 16

type (
	readReply  = reply[[]driver.Row]
	writeReply = reply[[]driver.Result]
	readQueue  = merge.Queue[[]driver.Key, readReply]
	writeQueue = merge.Queue[[]driver.Swap, writeReply]
)

// queues let concurrent calls share requests. A nil queue means that its kind is not merged.
type queues struct {
	reads, eventualReads *readQueue
	writes, commits      *writeQueue
}

func (e *engine) newQueues() (q queues) {
	if e.limits.Lanes == 0 {
		return q
	}
	q.reads, q.eventualReads = e.newReadQueue(readLatest), e.newReadQueue(readEventual)
	if merger, ok := e.store.(driver.Merger); ok {
		q.writes = e.newWriteQueue(merger.WriteEach, e.writeEach)
	}
	if grouper, ok := e.store.(driver.Grouper); ok {
		q.commits = e.newWriteQueue(grouper.WriteGroup, e.writeGroup)
	}
	return q
}

func (e *engine) newReadQueue(how consistency) *readQueue {
	return merge.New(merge.Config[[]driver.Key, readReply]{
		Send: func(ctx context.Context, reads [][]driver.Key) []readReply {
			return e.readTogether(ctx, reads, how)
		},
		Keep: func(keys []driver.Key) ([]driver.Key, merge.Size) { return keys, merge.Size{Keys: len(keys)} },
		Most: merge.Size{Keys: e.limits.ReadKeys},
		Pace: e.pace,
	})
}

func (e *engine) newWriteQueue(write writeFunc, send func(context.Context, writeFunc, [][]driver.Swap) []writeReply) *writeQueue {
	return merge.New(merge.Config[[]driver.Swap, writeReply]{
		Send: func(ctx context.Context, writes [][]driver.Swap) []writeReply {
			if len(writes) == 1 {
				return []writeReply{e.askWrite(ctx, e.retry.AttemptTimeout, e.store.Write, writes[0])}
			}
			return send(ctx, write, writes)
		},
		Keep: keepSwaps,
		Most: merge.Size{Keys: driver.MaxMergedSwaps, Bytes: driver.MaxMergedBytes},
		Pace: e.pace,
	})
}

// keepSwaps copies the values, since a cancelled caller may reuse its own.
func keepSwaps(swaps []driver.Swap) ([]driver.Swap, merge.Size) {
	kept, size := slices.Clone(swaps), merge.Size{Keys: len(swaps)}
	for i := range kept {
		kept[i].Row.Value = bytes.Clone(kept[i].Row.Value)
		size.Bytes += len(kept[i].Row.Value)
	}
	return kept, size
}

// routeRead sends a read with others if it can, else by itself.
func (c *call) routeRead(ctx context.Context, keys []driver.Key, how consistency) readReply {
	alone := func() readReply { return c.askRead(ctx, c.backoff.Policy.AttemptTimeout, keys, how) }
	queue := [...]*readQueue{readLatest: c.reads, readEventual: c.eventualReads, readDurable: nil}[how]
	if queue != nil && !c.unshared && len(keys) <= maxSharedKeys {
		if r := enqueue(ctx, queue, keys, alone); !r.failedByAnother() {
			return r
		}
	}
	return alone()
}

// routeWrite sends a write with others if it can, else by itself.
func (c *call) routeWrite(ctx context.Context, swaps []driver.Swap) writeReply {
	alone := func() writeReply { return c.askWrite(ctx, c.backoff.Policy.AttemptTimeout, c.store.Write, swaps) }
	queue := c.commits
	if len(swaps) == 1 && !swaps[0].Check {
		queue = c.writes
	}
	if queue != nil && !c.unshared && len(swaps) <= maxSharedKeys {
		r := enqueue(ctx, queue, swaps, alone)
		if busy := r.err == nil && r.value[0].Outcome == driver.Busy; !busy && !r.failedByAnother() {
			return r
		}
		r = alone()
		c.unshared = r.err != nil // if its row is locked, it would hold up another batch
		return r
	}
	return alone()
}

// failedByAnother reports a permanent failure that may be the fault of another call in the same request.
func (r reply[T]) failedByAnother() bool {
	return r.shared > 1 && r.err != nil && retry.ClassOf(r.err) == retry.Permanent
}

// share returns one of n calls' parts of a reply, as yet without its value.
func (r reply[T]) share(n int) reply[T] {
	return reply[T]{err: r.err, shared: n, cost: r.cost / float64(n)}
}

func enqueue[In, T any](ctx context.Context, queue *merge.Queue[In, reply[T]], item In, alone func() reply[T]) reply[T] {
	switch r, fate := queue.Do(ctx, item, alone); fate {
	case merge.Withdrawn:
		return reply[T]{err: retry.Mark(ctx.Err(), retry.NotApplied)}
	case merge.Abandoned:
		return reply[T]{err: ctx.Err()}
	default:
		return r
	}
}
