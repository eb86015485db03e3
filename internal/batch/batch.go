// Package batch lets concurrent calls share requests.
//
// Only a few requests of one kind are in flight at a time, each in a lane. A call
// that finds a lane free sends its request at once, by itself. Otherwise it waits,
// and the next free lane takes all that waited as one batch. So nothing ever waits
// for a batch to fill, and batches grow only as large as the load makes them.
//
// The calls in a batch do not affect each other. The batch runs under none of their
// contexts, and is cancelled only when all have left. If it fails for good, or meets
// a locked row, the calls concerned are sent again one by one. If it hangs, it stops
// counting as a lane. A call never joins a batch that has been sent, since a read
// might then miss a write that came before the call.
package batch

import (
	"context"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// maxKeys is the most keys of a read or a commit that shares its request. A larger one gains little.
const maxKeys = 16

// A Reply is one call's part of the answer to a request.
type Reply[T any] struct {
	Value  T
	Err    error
	Shared int     // how many calls the request carried
	Cost   float64 // this call's share of the units charged
}

// A ReadReply is the answer to a read.
type ReadReply = Reply[[]driver.Row]

// A WriteReply is the answer to a write.
type WriteReply = Reply[[]driver.Result]

// A ReadFunc sends one read.
type ReadFunc func(context.Context, []driver.Key) ReadReply

// A WriteFunc sends one write.
type WriteFunc func(context.Context, []driver.Swap) WriteReply

// share returns one of n calls' parts of a reply, as yet without its value.
func (r Reply[T]) share(n int) Reply[T] {
	return Reply[T]{Err: r.Err, Shared: n, Cost: r.Cost / float64(n)}
}

// failedByAnother reports a permanent failure that may be the fault of another call in the batch.
func (r Reply[T]) failedByAnother() bool {
	return r.Shared > 1 && r.Err != nil && retry.ClassOf(r.Err) == retry.Permanent
}

func enqueue[In, T any](ctx context.Context, q *queue[In, Reply[T]], item In, alone func(context.Context, In) Reply[T]) Reply[T] {
	switch reply, status := q.do(ctx, item, alone); status {
	case withdrawn:
		return Reply[T]{Err: retry.Mark(ctx.Err(), retry.NotApplied)}
	case abandoned:
		return Reply[T]{Err: ctx.Err()}
	default:
		return reply
	}
}
