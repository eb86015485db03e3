package span_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A process has a repository whose replica of a partition can be held back,
// until the process gets a reply to a write there. That is session consistency.
type process struct {
	driver.Store
	t    *testing.T
	repo versa.Repository
	// afterWrite, if set, comes between each write and its reply. Its error replaces that.
	afterWrite func(ctx context.Context, decides bool) error

	mu   sync.Mutex
	held map[string]map[driver.Key]driver.Row
}

func withProcesses(t *testing.T, test func(a, b, c *process)) {
	synctest.Test(t, func(t *testing.T) {
		table := memory.NewStore()
		start := func() *process {
			p := &process{Store: table, t: t, held: map[string]map[driver.Key]driver.Row{}}
			p.repo = must(versa.New(t.Context(), p))
			return p
		}
		test(start(), start(), start())
	})
}

func (*process) Limits() driver.Limits { return driver.Limits{System: "simulated", ReadsMayLag: true} }

// holdBack leaves the replica of a partition with the given records as they are now, and no other rows.
func (p *process) holdBack(partition string, ids ...string) {
	p.held[partition] = map[driver.Key]driver.Row{}
	for _, id := range ids {
		key := driver.Key{Partition: partition, ID: id}
		p.held[partition][key] = must(p.Store.Read(p.t.Context(), []driver.Key{key}))[0]
	}
}

func (p *process) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	rows := must(p.Store.Read(ctx, keys))
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, key := range keys {
		if replica, ok := p.held[key.Partition]; ok {
			rows[i] = replica[key].Clone()
		}
	}
	return rows, nil
}

func (p *process) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, retry.Mark(err, retry.NotApplied)
	}
	results := must(p.Store.Write(ctx, swaps))
	if p.afterWrite != nil {
		if err := p.afterWrite(ctx, len(swaps) > 1 && swaps[len(swaps)-1].Row.Key.Kind == driver.Decision); err != nil {
			return nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.held, swaps[0].Row.Key.Partition)
	return results, nil
}

func (p *process) put(partition, id string, n int) versa.Version {
	return must(p.repo.Put(p.t.Context(), versa.Key{Partition: partition, ID: id}, []byte(strconv.Itoa(n))))
}

func (p *process) transact(partition string, fn func(*versa.Tx) error, opts ...versa.WriteOption) {
	p.t.Helper()
	if err := versa.Transact(p.t.Context(), p.repo, partition, fn, opts...); err != nil {
		p.t.Error(err)
	}
}

func number(tx *versa.Tx, id string) int { return must(strconv.Atoi(string(must(tx.Get(id)).Value))) }

func add(tx *versa.Tx, id string, n int) error {
	return tx.Replace(id, []byte(strconv.Itoa(number(tx, id)+n)))
}

// padding makes its partition the one that decides.
var padding = fmt.Appendf(nil, `"%02000d"`, 0)

func TestAStaleReplicaDoesNotHideACommitWhoseReplyWasLost(t *testing.T) {
	withProcesses(t, func(owner, other, _ *process) {
		other.put("q", "n", 0)
		other.put("p", "price", 1)
		owner.holdBack("q", "n")
		owner.afterWrite = func(ctx context.Context, decides bool) error {
			if !decides {
				return nil
			}
			owner.afterWrite = nil
			other.put("p", "price", 2)
			time.Sleep(10 * time.Second) // past the attempt, and its time to clean up
			return ctx.Err()
		}
		owner.transact("q", func(tx *versa.Tx) error { return add(tx, "n", min(1, number(tx.At("p"), "price"))) })
		if got := string(must(other.repo.Get(owner.t.Context(), versa.Key{Partition: "q", ID: "n"})).Value); got != "1" {
			t.Errorf("one increment made it %s", got)
		}
	})
}

func TestAStaleDecisionDoesNotShowHalfOfACommit(t *testing.T) {
	withProcesses(t, func(owner, other, reader *process) {
		other.put("p", "x", 50)
		other.put("p", "y", 50)
		reader.holdBack("q")
		total := 0
		owner.afterWrite = func(_ context.Context, decides bool) error {
			if decides {
				other.transact("p", func(tx *versa.Tx) error { return add(tx, "x", 0) }) // which finishes only that intent
				reader.transact("p", func(tx *versa.Tx) error { total = number(tx, "x") + number(tx, "y"); return nil })
			}
			return nil
		}
		owner.transact("p", func(tx *versa.Tx) error {
			return errors.Join(add(tx, "x", -10), add(tx, "y", 10), tx.At("q").Put("log", padding))
		})
		if total != 100 {
			t.Errorf("the reader saw a total of %d", total)
		}
	})
}

func TestARepeatFindsAReceiptThatItsReplicaLacks(t *testing.T) {
	withProcesses(t, func(first, second, _ *process) {
		second.holdBack("p")
		for _, p := range []*process{first, second} {
			p.transact("p", func(tx *versa.Tx) error { return tx.At("q").Create("order", []byte(`1`)) }, versa.IdempotencyKey("k"))
		}
	})
}

func TestARefusalComesWithTheLatestRowsOfEveryPartition(t *testing.T) {
	withProcesses(t, func(owner, other, _ *process) {
		other.put("p", "a", 1)
		stale := other.put("q", "b", 1)
		owner.holdBack("p", "a")
		current := other.put("p", "a", 2)
		other.put("q", "b", 2)
		failed := versa.Key{Partition: "q", ID: "b"}
		_, err := owner.repo.Commit(owner.t.Context(), []versa.Op{
			versa.ReplaceOp(versa.Key{Partition: "p", ID: "a"}, padding, current), versa.ReplaceOp(failed, []byte(`3`), stale),
		})
		if e, ok := errors.AsType[*versa.Error](err); !ok || !errors.Is(err, versa.ErrConflict) || e.Key != failed {
			t.Errorf("got %v", err)
		}
	})
}

func TestACallerWhoGivesUpLeavesNoIntents(t *testing.T) {
	withProcesses(t, func(owner, other, _ *process) {
		other.put("p", "stock", 9)
		ctx, cancel := context.WithCancel(owner.t.Context())
		owner.afterWrite = func(context.Context, bool) error { cancel(); time.Sleep(time.Millisecond); return nil }
		err := versa.Transact(ctx, owner.repo, "p", func(tx *versa.Tx) error {
			return errors.Join(add(tx, "stock", -1), tx.At("q").Put("order", padding))
		})
		began := time.Now()
		if other.put("p", "stock", 5); !errors.Is(err, context.Canceled) || time.Since(began) > 0 {
			t.Errorf("got %v, and the next writer waited for %v", err, time.Since(began))
		}
	})
}
