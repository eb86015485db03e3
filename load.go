package versa

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	loadWorkers = 512      // enough calls at once to fill the largest batches
	loadBytes   = 32 << 20 // of values in flight
)

// An Entry is a record for [Load].
type Entry struct {
	Key     Key
	Value   []byte
	Options []WriteOption
}

// Load stores many records, each as Put would, concurrently and in bounded
// memory. Of entries with one key, the last wins. It copies each Value, so the
// iterator may reuse its buffer.
//
// It returns how many it stored. At the first error, the iterator's too, it
// stops taking entries and finishes those in flight. It is not atomic, and is
// safe to run again. progress, if not nil, is told the count so far, by one
// goroutine at a time.
func Load(ctx context.Context, r Repository, entries iter.Seq2[Entry, error], progress func(stored int)) (int, error) {
	l := &loader{repo: r, progress: progress, room: semaphore.NewWeighted(loadBytes), seed: maphash.MakeSeed()}
	var feeding context.Context
	l.group, feeding = errgroup.WithContext(ctx)
	feedErr := l.feed(ctx, feeding, entries)
	if err := l.group.Wait(); err != nil {
		return l.stored, err
	}
	return l.stored, feedErr
}

// A loader gives each key to one worker, which keeps that key's entries in order.
type loader struct {
	repo     Repository
	progress func(int)
	room     *semaphore.Weighted
	seed     maphash.Seed
	group    *errgroup.Group
	queues   [loadWorkers]chan Entry

	mu     sync.Mutex
	stored int
}

func (l *loader) feed(ctx, feeding context.Context, entries iter.Seq2[Entry, error]) error {
	defer l.closeQueues()
	for entry, err := range entries {
		if err == nil {
			err = l.room.Acquire(feeding, weightOf(entry))
		}
		if err != nil {
			return err
		}
		entry.Value = bytes.Clone(entry.Value)
		select {
		case l.queueOf(ctx, entry.Key) <- entry:
		case <-feeding.Done():
			return feeding.Err()
		}
	}
	return nil
}

func weightOf(entry Entry) int64 { return int64(min(len(entry.Value), loadBytes)) }

func (l *loader) queueOf(ctx context.Context, key Key) chan<- Entry {
	queue := &l.queues[maphash.Comparable(l.seed, key)%loadWorkers]
	if *queue == nil {
		*queue = make(chan Entry, 16)
		l.group.Go(func() error { return l.work(ctx, *queue) })
	}
	return *queue
}

func (l *loader) closeQueues() {
	for _, queue := range l.queues {
		if queue != nil {
			close(queue)
		}
	}
}

// work tries Create while records turn out to be new, since that needs no read.
func (l *loader) work(ctx context.Context, queue <-chan Entry) (err error) {
	expectNew := true
	for e := range queue {
		// An idempotency key belongs to one kind of call.
		create := expectNew && gatherWriteOptions(e.Options).idempotencyKey == ""
		if create {
			_, err = l.repo.Create(ctx, e.Key, e.Value, e.Options...)
			expectNew = !errors.Is(err, ErrExists)
		}
		if !create || !expectNew {
			_, err = l.repo.Put(ctx, e.Key, e.Value, e.Options...)
		}
		if err != nil {
			return err
		}
		l.room.Release(weightOf(e))
		l.count()
	}
	return nil
}

func (l *loader) count() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stored++; l.progress != nil {
		l.progress(l.stored)
	}
}
