// Package crash_test kills servers and writers with SIGKILL, and checks what
// survives against what each caller was told. The system keeps running, so this
// shows that nothing is acknowledged before its commit, not that a disk keeps it.
package crash_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/versa-store/versa"
)

const partition = "crash"

// A write adds its own name to the list in each of its records.
type write struct {
	Writer string
	Number int
}

func (w write) name() string { return fmt.Sprintf("%s/%d", w.Writer, w.Number) }

// ids returns the write's records: a new one, one that other writers use too, or one of each.
func (w write) ids() []string {
	own, shared := "own/"+w.name(), fmt.Sprint("shared/", w.Number/8)
	return [][]string{{own}, {shared}, {own, shared}}[w.Number%3]
}

func (w write) send(ctx context.Context, repo versa.Repository) (err error) {
	ids := w.ids()
	key := versa.Key{Partition: partition, ID: ids[0]}
	switch w.Number % 3 {
	case 0:
		value, _ := w.addTo(versa.Record{})
		_, err = repo.Create(ctx, key, value)
	case 1:
		_, err = repo.Update(ctx, key, w.addTo)
	default:
		err = versa.Transact(ctx, repo, partition, func(tx *versa.Tx) error { return errors.Join(w.addIn(tx, ids[0]), w.addIn(tx, ids[1])) })
	}
	return err
}

func (w write) addIn(tx *versa.Tx, id string) error {
	rec, err := tx.Get(id)
	if err != nil && !errors.Is(err, versa.ErrNotFound) {
		return err
	}
	value, err := w.addTo(rec)
	if err != nil {
		return err
	}
	return tx.Put(id, value)
}

func (w write) addTo(rec versa.Record) ([]byte, error) {
	var names []string
	if rec.Value != nil {
		if err := json.Unmarshal(rec.Value, &names); err != nil {
			return nil, err
		}
	}
	return json.Marshal(append(names, w.name()))
}

// A fate is what the caller of a write was told.
type fate string

const (
	acknowledged fate = "acknowledged"
	unknown      fate = "unknown"
	unavailable  fate = "unavailable"
	ended        fate = "ended" // in any way; it is counted, and never recorded
)

// fateOf returns the error itself if it is none that a crash may cause.
func fateOf(err error) fate {
	switch {
	case err == nil:
		return acknowledged
	case errors.Is(err, versa.ErrOutcomeUnknown):
		return unknown
	case errors.Is(err, versa.ErrUnavailable):
		return unavailable
	}
	return fate(err.Error())
}

// A ledger holds the fate of every write that was begun.
type ledger struct {
	mu     sync.Mutex
	fates  map[write]fate
	counts map[fate]int
}

func newLedger() *ledger { return &ledger{fates: map[write]fate{}, counts: map[fate]int{}} }

func (l *ledger) record(w write, f fate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if earlier, ok := l.fates[w]; ok {
		l.counts[earlier]--
	}
	l.fates[w] = f
	l.counts[f]++
}

func (l *ledger) count(f fate) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f == ended {
		return len(l.fates)
	}
	return l.counts[f]
}

// awaitMore waits until n more writes have met a fate.
func (l *ledger) awaitMore(t *testing.T, n int, f fate) {
	t.Helper()
	goal, deadline := l.count(f)+n, time.Now().Add(2*time.Minute)
	for l.count(f) < goal {
		if time.Now().After(deadline) {
			t.Fatalf("only %d writes are %s, and %d should be", l.count(f), f, goal)
		}
		time.Sleep(time.Millisecond)
	}
}

// audit compares the stored lists with the ledgers, whose writers must have stopped.
func audit(t *testing.T, repo versa.Repository, ledgers ...*ledger) {
	t.Helper()
	checkFates(t, storedPlaces(t, repo), write.ids, ledgers...)
}

// checkFates checks that each write is stored in all of its own places or in none, as its fate demands.
func checkFates(t *testing.T, places map[string][]string, placesOf func(write) []string, ledgers ...*ledger) {
	t.Helper()
	for _, l := range ledgers {
		for w, f := range l.fates {
			found := places[w.name()]
			delete(places, w.name())
			once, never := slices.Equal(found, placesOf(w)), found == nil
			if kept := map[fate]bool{acknowledged: once, unknown: once || never, unavailable: never}[f]; !kept {
				t.Errorf("write %s to %v was %s, and is in %v", w.name(), placesOf(w), f, found)
			}
		}
		t.Logf("writes by fate: %v", l.counts)
	}
	if len(places) > 0 {
		t.Errorf("writes that nobody began are stored: %v", places)
	}
}

// storedPlaces returns the records that list each write, in order, and as often as they list it.
func storedPlaces(t *testing.T, repo versa.Repository) map[string][]string {
	places := map[string][]string{}
	for rec, err := range versa.All(t.Context(), repo, versa.Query{Partition: partition}) {
		var names []string
		if err := errors.Join(err, json.Unmarshal(rec.Value, &names)); err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			places[name] = append(places[name], rec.Key.ID)
		}
	}
	return places
}

func open(t *testing.T, url string, opts ...versa.Option) versa.Repository {
	t.Helper()
	repo, err := versa.Open(t.Context(), url, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { repo.Close() })
	return repo
}
