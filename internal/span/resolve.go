package span

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/row"
	"github.com/versa-store/versa/internal/stopwatch"
	"github.com/versa-store/versa/retry"
)

const (
	// abortAfter is how old an undecided intent must be for a writer to abort it.
	abortAfter = 2 * time.Second
	// window is how long what was read or prepared can be relied on. Decisions are kept for an hour.
	window = 5 * time.Minute
	// keepForeignAbort is how long "aborted" is kept if another than the commit's owner inserts it. The
	// owner may have been suspended just as it sent step 2, which only that decision can still refuse.
	keepForeignAbort = 30 * 24 * time.Hour

	maxWriteBytes = 1 << 20 // of the values in one write, unless it has only one row
	rowOverhead   = 1 << 10
	maxInFlight   = 8
)

var errTooSlow = retry.Mark(errors.New("the process paused for over five minutes in a commit across partitions, or a read of one"), retry.NotApplied)

// A timer measures by the repository's clock and the system's, whichever has moved further.
type timer struct {
	now     func() time.Time
	started stopwatch.Stopwatch
}

func (s *Store) startStopwatch() timer { return timer{s.now, stopwatch.StartAt(s.now())} }

func (t timer) elapsed() time.Duration { return t.started.ElapsedAt(t.now()) }
func (t timer) expired() bool          { return t.elapsed() > window }

// A wait is a write's time behind the intents of others.
type wait struct {
	timer
	pauses int
}

func (s *Store) startWaiting() *wait { return &wait{timer: s.startStopwatch()} }

// pause sleeps for a random time that grows with each pause, so that two commits which refuse each other drift apart.
func (w *wait) pause(ctx context.Context) error {
	if w.pauses++; w.pauses == 1 {
		return ctx.Err()
	}
	return retry.Sleep(ctx, rand.N(time.Millisecond<<min(w.pauses, 7)))
}

// awaitPlainRows returns the rows of refused swaps, once no intent stands in the way of them. known may be nil.
func (s *Store) awaitPlainRows(ctx context.Context, swaps []driver.Swap, known []driver.Row, w *wait) (rows []driver.Row, err error) {
	keys := row.SwapKeys(swaps)
	for rows = known; ; rows = nil {
		started := s.startStopwatch()
		if rows == nil {
			if rows, err = s.readRaw(ctx, s.Store.Read, keys); err != nil {
				return nil, err
			}
		}
		intents, err := intentsAmong(rows)
		if err != nil || len(intents) == 0 {
			return rows, err
		}
		undecided, err := s.resolve(ctx, intents, w.elapsed() >= abortAfter, started)
		if err == nil && undecided > 0 {
			err = w.pause(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// resolve replaces by their rows those intents that are decided, and aborts those that are
// too old, or all if impatient. It returns how many it had to leave.
func (s *Store) resolve(ctx context.Context, intents []intent, impatient bool, started timer) (undecided int, _ error) {
	decisions, err := s.readDecisions(ctx, s.Store.Read, intents)
	if err != nil {
		return 0, err
	}
	for _, key := range slices.SortedFunc(maps.Keys(decisions), driver.Key.Compare) {
		d := decisions[key]
		own := slices.DeleteFunc(slices.Clone(intents), func(in intent) bool { return in.Decision != key })
		if !d.row.Exists() {
			if !impatient && s.now().Sub(own[0].row.UpdatedAt.Time()) < abortAfter {
				undecided += len(own)
				continue
			}
			if d, err = s.decideAborted(ctx, key, keepForeignAbort); err != nil {
				return 0, err
			}
		}
		if started.expired() {
			return 0, errTooSlow
		}
		if _, err := s.replace(ctx, d, own); err != nil {
			return 0, err
		}
		if s.now().Sub(d.row.UpdatedAt.Time()) >= abortAfter { // its owner should have finished long ago
			if err := s.finish(ctx, d); err != nil {
				return 0, err
			}
		}
	}
	return undecided, nil
}

// decideAborted inserts "aborted" under a decision's key, to be kept for some time, and returns whichever decision then holds it.
func (s *Store) decideAborted(ctx context.Context, key driver.Key, keep time.Duration) (*decision, error) {
	insert := s.swapTo(&decision{row: driver.Row{Key: key}}, decision{})
	insert.Row.PurgeAt = driver.MicrosOf(s.now().Add(keep))
	refused, err := s.send(ctx, []driver.Swap{insert})
	if err != nil || refused == nil {
		return &decision{row: insert.Row}, err
	}
	rows := refused.current
	if rows == nil {
		if rows, err = s.readRaw(ctx, s.Store.Read, []driver.Key{key}); err != nil {
			return nil, err
		}
	}
	if !rows[0].Exists() {
		return nil, errors.New("the store refused to insert a decision, yet shows none")
	}
	return parseDecision(rows[0])
}

// replace replaces intents by the rows that their decision gives them. It reports whether it
// replaced them all; if not, some were not there, and others in the same write may still be.
func (s *Store) replace(ctx context.Context, d *decision, intents []intent) (all bool, _ error) {
	swaps := make([]driver.Swap, len(intents))
	for i := range intents {
		swaps[i] = s.resolution(&intents[i], d.Committed)
	}
	refused, err := each(ctx, writes(swaps), s.send)
	return refused == nil && err == nil, err
}

// finishOwn is step 3, or the rollback. The outcome is settled by then, so it is best
// effort: what it leaves, the next writer of those rows or a sweep will finish.
func (s *Store) finishOwn(ctx context.Context, d *decision, intents []intent) {
	switch all, err := s.replace(ctx, d, intents); {
	case !d.Committed:
		// A refusal is usual here, from the partition that was never prepared.
		if err != nil {
			_, _ = s.replace(ctx, d, intents)
		}
	case !all || s.retire(ctx, d) != nil:
		for tries := 3; tries > 0 && s.finish(ctx, d) != nil && ctx.Err() == nil; tries-- {
		}
	}
}

var errUnfinished = retry.Mark(errors.New("an intent of a commit across partitions is not finished yet"), retry.NotApplied)

// finish is step 3 for anyone who has a decision. It retires that only once it is sure that no intent of it is left.
func (s *Store) finish(ctx context.Context, d *decision) error {
	if len(d.Intents) == 0 {
		return nil
	}
	keys := make([]driver.Key, len(d.Intents))
	for i, listed := range d.Intents {
		keys[i] = listed.in(d.row.Key.Namespace)
	}
	rows, err := s.readRaw(ctx, s.Store.Read, keys)
	if err != nil {
		return err
	}
	for i, listed := range d.Intents {
		if err := s.finishOne(ctx, d, rows[i:i+1], listed.Version); err != nil {
			return err
		}
	}
	return s.retire(ctx, d)
}

// finishOne returns nil once the intent with a version is gone. seen is its row as last read.
func (s *Store) finishOne(ctx context.Context, d *decision, seen []driver.Row, version string) error {
	if seen[0].Version == version {
		intents, err := intentsAmong(seen)
		if err == nil {
			_, err = s.replace(ctx, d, intents) // if that is refused, someone else has done it
		}
		return err
	}
	if !s.limits.ReadsMayLag {
		return nil
	}
	// The read may be from before the intent was written. Only a refused check shows that it is gone.
	refused, err := s.send(ctx, []driver.Swap{{Row: driver.Row{Key: seen[0].Key}, Expect: version, Check: true}})
	if err == nil && refused == nil {
		return errUnfinished
	}
	return err
}

// retire gives a decision its time of removal. If that is refused, someone else has done so.
func (s *Store) retire(ctx context.Context, d *decision) error {
	if len(d.Intents) == 0 {
		return nil
	}
	_, err := s.send(ctx, []driver.Swap{s.swapTo(d, decision{Committed: true})})
	return err
}

// writes splits swaps into lists that each fit one write of the store beneath.
func writes(swaps []driver.Swap) (lists [][]driver.Swap) {
	for _, swaps := range byPartition(swaps) {
		start, size := 0, 0
		for i := range swaps {
			if size += rowOverhead + len(swaps[i].Row.Value); size > maxWriteBytes && i > start {
				lists, start, size = append(lists, swaps[start:i]), i, rowOverhead+len(swaps[i].Row.Value)
			}
		}
		lists = append(lists, swaps[start:])
	}
	return lists
}

// each sends all of the writes, several at once, and waits for them. It returns the first that was refused, and any error.
func each(ctx context.Context, writes [][]driver.Swap, send func(context.Context, []driver.Swap) (*refusedWrite, error)) (*refusedWrite, error) {
	if len(writes) == 1 {
		return send(ctx, writes[0])
	}
	var group errgroup.Group
	group.SetLimit(maxInFlight)
	var first sync.Once
	var refused *refusedWrite
	for _, swaps := range writes {
		group.Go(func() error {
			r, err := send(ctx, swaps)
			if r != nil {
				first.Do(func() { refused = r })
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return refused, nil
}
