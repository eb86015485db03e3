package batch

import (
	"context"
	"slices"

	"github.com/versa-store/versa/driver"
)

// A Reader batches reads. It runs no goroutine while it is idle.
type Reader struct {
	read  ReadFunc
	queue *queue[[]driver.Key, ReadReply]
}

// NewReader returns a Reader whose requests have up to mostKeys keys.
func NewReader(read ReadFunc, mostKeys int, pace *Pace) *Reader {
	r := &Reader{read: read}
	r.queue = &queue[[]driver.Key, ReadReply]{
		send: r.sendBatch,
		keep: func(keys []driver.Key) ([]driver.Key, size) { return keys, size{keys: len(keys)} },
		most: size{keys: mostKeys},
		pace: pace,
	}
	return r
}

// Read returns the rows of distinct keys.
func (r *Reader) Read(ctx context.Context, keys []driver.Key) ReadReply {
	if len(keys) <= maxKeys {
		if reply := enqueue(ctx, r.queue, keys, r.read); !reply.failedByAnother() {
			return reply
		}
	}
	return r.read(ctx, keys)
}

func (r *Reader) sendBatch(ctx context.Context, reads [][]driver.Key) []ReadReply {
	var whole ReadReply
	rows, _ := ReadOnce(slices.Concat(reads...), func(keys []driver.Key) ([]driver.Row, error) {
		whole = r.read(ctx, keys)
		return whole.Value, whole.Err
	})
	replies := slices.Repeat([]ReadReply{whole.share(len(reads))}, len(reads))
	if whole.Err == nil {
		for i, keys := range reads {
			replies[i].Value, rows = rows[:len(keys):len(keys)], rows[len(keys):]
		}
	}
	return replies
}

// ReadOnce returns a row of its own for each of keys, but passes each key to read only once.
func ReadOnce(keys []driver.Key, read func(distinct []driver.Key) ([]driver.Row, error)) ([]driver.Row, error) {
	distinct, positions := make([]driver.Key, 0, len(keys)), make(map[driver.Key]int, len(keys))
	for _, key := range keys {
		if _, known := positions[key]; !known {
			positions[key], distinct = len(distinct), append(distinct, key)
		}
	}
	rows, err := read(distinct)
	if err != nil || len(distinct) == len(keys) {
		return rows, err
	}
	all, next := make([]driver.Row, len(keys)), 0
	for i, key := range keys {
		position := positions[key]
		if all[i] = rows[position]; position == next { // the key's first use
			next++
		} else {
			all[i] = all[i].Clone()
		}
	}
	return all, nil
}
