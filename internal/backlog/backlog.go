// Package backlog looks into a queue for an operator, and changes it on their behalf. That includes
// what a move between tables needs. Package message describes the rows.
//
// It works a page at a time, and stops no worker or writer. So what it finds is no snapshot.
package backlog

import (
	"errors"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/message"
	"github.com/versa-store/versa/internal/request"
)

const pageRows = 512

// A Backlog is one queue, for one call.
type Backlog struct {
	Table *commit.Table
	Call  *request.Call
	Queue message.Queue
	// Scanned, if set, is called after each step of a scan, on the caller's goroutine.
	Scanned func()
}

func (b *Backlog) now() driver.Micros { return driver.MicrosOf(b.Table.Now()) }

func (b *Backlog) writer(call *request.Call) *commit.Writer {
	return &commit.Writer{Table: b.Table, Call: call}
}

// pages visits the live rows of one class in one shard, in order.
func (b *Backlog) pages(shard int, class message.Class, visit func([]driver.Row) error) error {
	return b.scan(b.Queue.Range(shard, class), visit)
}

func (b *Backlog) scan(r driver.Range, visit func([]driver.Row) error) error {
	r.Limit, r.LiveAt = pageRows, b.now()
	return b.Call.Pages(r, func(rows []driver.Row) error {
		if b.Scanned != nil {
			b.Scanned()
		}
		return visit(rows)
	})
}

// allPages is pages for all shards.
func (b *Backlog) allPages(class message.Class, visit func([]driver.Row) error) error {
	for shard := range message.Shards {
		if err := b.pages(shard, class, visit); err != nil {
			return err
		}
	}
	return nil
}

// inParallel makes a write for each of some items, and adds to changed how many have reported a change.
func inParallel[T any](b *Backlog, items []T, changed *atomic.Int64, write func(*commit.Writer, *T) (bool, error)) error {
	return commit.InParallel(b.writer(b.Call), items, func(w *commit.Writer, item *T) error {
		did, err := write(w, item)
		if did {
			changed.Add(1)
		}
		return err
	})
}

// lostRace reports whether a row had changed since it was read. That may be the write's own doing, if a reply was lost.
func lostRace(err error) bool {
	return errors.Is(err, commit.ErrLostRace) || errors.Is(err, errs.ErrLeaseLost)
}
