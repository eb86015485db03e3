package transfer

import (
	"sync"

	"github.com/versa-store/versa/driver"
)

// DefaultParallel is how many pages are worked on at once, unless [Options] says otherwise.
const DefaultParallel = 4

// Options are what all transfers take. Their functions may be nil, and are called by one goroutine at a time.
type Options struct {
	Parallel int
	Report   func(Finding)
	Progress func(Counts)
}

func (o Options) workers() int {
	if o.Parallel < 1 {
		return DefaultParallel
	}
	return o.Parallel
}

// A Finding is a record or a receipt that differs, or that was left as it is.
type Finding struct {
	Line      int    `json:"line,omitempty"` // of an imported file
	Namespace string `json:"namespace,omitempty"`
	Partition string `json:"partition"`
	ID        string `json:"id"`
	Kind      string `json:"kind,omitempty"` // "receipt", or empty for a record
	Reason    string `json:"reason"`
}

// Counts says what became of the records and receipts so far.
type Counts struct {
	Written   int `json:"written"`
	Deleted   int `json:"deleted"`
	Unchanged int `json:"unchanged"`
	Skipped   int `json:"skipped"`  // lines that have expired, or belong to another namespace
	Reported  int `json:"reported"` // one for each Finding
}

// Total returns how many records and receipts have been dealt with.
func (c Counts) Total() int { return c.Written + c.Deleted + c.Unchanged + c.Skipped + c.Reported }

// An outcome is what became of one row.
type outcome int

const (
	ignored outcome = iota
	written
	deleted
	unchanged
	skipped
	reported
)

// An item is a row that is wanted in a table, and what became of it.
type item struct {
	want    driver.Row // without a value: that there be no live row
	line    int
	outcome outcome
	reason  string // why it is reported
	marked  bool   // the table's row is live, and carries a copy's mark
}

func (it *item) report(reason string) { it.outcome, it.reason = reported, reason }

// A tally adds up the items of all workers.
type tally struct {
	Options
	mu     sync.Mutex
	counts Counts
}

func (t *tally) add(items ...item) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range items {
		switch it := &items[i]; it.outcome {
		case written:
			t.counts.Written++
		case deleted:
			t.counts.Deleted++
		case unchanged:
			t.counts.Unchanged++
		case skipped:
			t.counts.Skipped++
		case reported:
			if t.counts.Reported++; t.Report != nil {
				key := it.want.Key
				t.Report(Finding{it.line, key.Namespace, key.Partition, key.ID, kindNames[key.Kind], it.reason})
			}
		}
	}
	if t.Progress != nil {
		t.Progress(t.counts)
	}
}

var kindNames = map[driver.Kind]string{driver.Record: "", driver.Receipt: "receipt"}
