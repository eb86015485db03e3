package erasure_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/versa-store/versa"
	_ "github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/backends/sqlite"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/message"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/internal/transfer"
	"github.com/versa-store/versa/queue"
	"github.com/versa-store/versa/retry"
)

const secret = `"top-secret"`

var person = versa.Key{Partition: "people", ID: "ada"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, url string, opts ...versa.Option) versa.Repository {
	repo := must(versa.Open(t.Context(), url, opts...))
	t.Cleanup(func() { _ = repo.Close() })
	return repo
}

func wantHolders(t *testing.T, repo versa.Repository, want ...driver.Kind) {
	t.Helper()
	var got []driver.Kind
	for kind := range driver.Counter + 1 {
		rows, _, err := versa.Driver(repo).Scan(t.Context(), driver.Range{AllNamespaces: true, AllPartitions: true, Kind: kind, Limit: 1 << 20})
		for _, r := range must(rows, err) {
			if bytes.Contains(r.Value, []byte(secret)) {
				got = append(got, kind)
			}
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("rows of the kinds %v hold the value, want %v", got, want)
	}
}

// A mortal is a store that refuses every write from the first that fatal accepts, until fatal is nil again.
type mortal struct {
	driver.Store
	fatal func(driver.Swap) bool
	dead  atomic.Bool
}

func (m *mortal) wrap(inner driver.Store) driver.Store {
	m.Store = inner
	return m
}

func (m *mortal) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if m.fatal != nil && (m.dead.Load() || slices.ContainsFunc(swaps, m.fatal)) {
		m.dead.Store(true)
		return nil, retry.Mark(errors.New("the process has died"), retry.Permanent)
	}
	return m.Store.Write(ctx, swaps)
}

// readWithReceipt leaves a receipt that keeps the person, in another partition than the one that decides its commit.
func readWithReceipt(ctx context.Context, repo versa.Repository) error {
	return versa.Transact(ctx, repo, "orders", func(tx *versa.Tx) error {
		there := tx.At(person.Partition)
		_, err := there.Get(person.ID)
		return errors.Join(err, there.Put("a", []byte(`1`)), there.Put("b", []byte(`1`)))
	}, versa.IdempotencyKey("order"))
}

var erasures = map[string]func(ctx context.Context, table versa.Repository) error{
	"Erase": func(ctx context.Context, table versa.Repository) error {
		return versa.Erase(ctx, versa.Namespace(table, "acme"), person)
	},
	"DropNamespace": func(ctx context.Context, table versa.Repository) error {
		return versa.DropNamespace(ctx, table, "acme")
	},
}

func TestTheIntentOfADeadProcessKeepsNoValue(t *testing.T) {
	for name, erase := range erasures {
		t.Run(name, func(t *testing.T) {
			store := new(mortal)
			table := open(t, "memory:", versa.WithStoreWrapper(store.wrap), versa.WithStoreWrapper(testenv.ForceIntents))
			tenant := versa.Namespace(table, "acme")
			must(tenant.Put(t.Context(), person, []byte(secret)))
			store.fatal = func(s driver.Swap) bool { return s.Row.Key.Kind == driver.Decision }
			if readWithReceipt(t.Context(), tenant) == nil {
				t.Fatal("the process has not died")
			}
			store.fatal = nil
			wantHolders(t, table, driver.Record, driver.Receipt)
			must(0, erase(t.Context(), table))
			wantHolders(t, table)
		})
	}
}

func TestASecondCallFinishesWhatTheFirstLeft(t *testing.T) {
	for name, erase := range erasures {
		t.Run(name, func(t *testing.T) {
			store := new(mortal)
			table := open(t, "memory:", versa.WithStoreWrapper(store.wrap))
			tenant := versa.Namespace(table, "acme")
			must(tenant.Put(t.Context(), person, []byte(secret)))
			must(0, readWithReceipt(t.Context(), tenant))
			store.fatal = func(s driver.Swap) bool { return s.Row.Key.Kind == driver.Receipt }
			if erase(t.Context(), table) == nil {
				t.Fatal("the process has not died")
			}
			store.fatal = nil
			wantHolders(t, table, driver.Receipt)
			var last versa.Progress
			must(0, erase(versa.WithProgress(t.Context(), func(p versa.Progress) { last = p }), table))
			if wantHolders(t, table); last.Rows == 0 || last.Phase == "" {
				t.Errorf("the last progress was %+v", last)
			}
		})
	}
}

func TestADroppedNamespaceCanBeImportedAgain(t *testing.T) {
	table := open(t, "memory:")
	tenant := versa.Namespace(table, "acme")
	must(0, queue.New[string](tenant, "mail").Add(t.Context(), "top-secret"))
	var export bytes.Buffer
	must(transfer.Export(t.Context(), tenant, func(line []byte) error {
		_, err := fmt.Fprintf(&export, "%s\n", line)
		return err
	}))
	for range 2 {
		must(0, versa.DropNamespace(t.Context(), table, "acme"))
		wantHolders(t, table)
		must(transfer.Import(t.Context(), tenant, bytes.NewReader(export.Bytes()), transfer.ImportOptions{}))
		wantHolders(t, table, driver.Message)
	}
}

// Workers move the rows of the tenant's messages during the drop. Those of others share their groups.
// Each message comes to rest after a few moves, since the drop gives up on one that moves during every pass.
func TestADropBesideWorkersLosesNoOtherMessage(t *testing.T) {
	const each = 150
	table := open(t, "memory:")
	mail := queue.New[string](table, "mail")
	for i := range each {
		var opts []queue.AddOption
		if i%4 > 0 {
			opts = append(opts, queue.Group(fmt.Sprint(i%2)))
		}
		must(0, mail.Add(t.Context(), fmt.Sprint(i), opts...))
		must(0, versa.Transact(t.Context(), versa.Namespace(table, "acme"), "p", func(tx *versa.Tx) error { return mail.AddIn(tx, "top-secret", opts...) }))
	}
	ctx, stop := context.WithCancel(t.Context())
	handled, busy := make(chan string, 2*each), make(chan struct{})
	begin := sync.OnceFunc(func() { close(busy) })
	var mu sync.Mutex
	turns := map[string]int{}
	var workers sync.WaitGroup
	workers.Go(func() {
		must(0, mail.Work(ctx, func(_ context.Context, m *queue.Message[string]) error {
			if m.Value == "top-secret" {
				begin()
				mu.Lock()
				defer mu.Unlock()
				if turns[m.ID]++; turns[m.ID] > 6 {
					return queue.Later(time.Hour)
				}
				return queue.Later(5 * time.Millisecond)
			}
			handled <- m.Value
			return nil
		}, queue.PollEvery(10*time.Millisecond)))
	})
	defer workers.Wait()
	defer stop()
	<-busy
	must(0, versa.DropNamespace(t.Context(), table, "acme"))
	wantHolders(t, table)
	for seen := map[string]bool{}; len(seen) < each; {
		seen[<-handled] = true
	}
}

// Scans show one message's row in a version that it does not have, as if a worker had just moved it.
func TestAMovingMessageKeepsNoOtherFromBeingDropped(t *testing.T) {
	var moving driver.Key
	table := open(t, "memory:", versa.WithStoreWrapper(func(s driver.Store) driver.Store {
		return scanHook{s, func(_ driver.Range, rows []driver.Row) {
			for i := range rows {
				if rows[i].Key == moving {
					rows[i].Version += "0"
				}
			}
		}}
	}))
	mail := queue.New[string](table, "mail")
	for range 100 {
		addFrom(t, table, "acme", mail, "top-secret")
	}
	rows, _, err := versa.Driver(table).Scan(t.Context(), driver.Range{AllNamespaces: true, AllPartitions: true, Kind: driver.Message, Limit: 1})
	moving = must(rows, err)[0].Key
	if err := versa.DropNamespace(t.Context(), table, "acme"); !errors.Is(err, versa.ErrConflict) {
		t.Fatalf("the drop returned %v", err)
	}
	wantHolders(t, table, driver.Message)
	moving = driver.Key{}
	must(0, versa.DropNamespace(t.Context(), table, "acme"))
	wantHolders(t, table)
}

func TestNamespacesSkipsTheRestOfEach(t *testing.T) {
	table := open(t, "sqlite:"+filepath.Join(t.TempDir(), "records.db"))
	for _, name := range []string{"a", "b", "c"} {
		for page := range 12 {
			ops := make([]versa.Op, versa.MaxCommitOps)
			for i := range ops {
				ops[i] = versa.CreateOp(versa.Key{Partition: fmt.Sprint(page), ID: fmt.Sprint(i)}, []byte(`1`))
			}
			must(versa.Namespace(table, name).Commit(t.Context(), ops))
		}
	}
	before, found := versa.StatsOf(table).Requests, 0
	for name, err := range versa.Namespaces(t.Context(), table) {
		found += len(must(name, err))
	}
	if requests := versa.StatsOf(table).Requests - before; found != 3 || requests != 4 {
		t.Errorf("found %d namespaces in %d requests", found, requests)
	}
}

func TestErasureIsRefusedInsideAnSQLTransaction(t *testing.T) {
	table := must(sqlite.Open(t.Context(), "sqlite:"+filepath.Join(t.TempDir(), "records.db")))
	defer table.Close()
	for name, erase := range erasures {
		err := table.InTx(t.Context(), sqlite.Session{}, func(ctx context.Context, _ *sqlite.Tx, inside versa.Repository) error { return erase(ctx, inside) })
		if !errors.Is(err, versa.ErrInvalid) {
			t.Errorf("%s returned %v", name, err)
		}
	}
}

func addFrom(t *testing.T, table versa.Repository, tenant string, q *queue.Queue[string], value string, opts ...queue.AddOption) {
	must(0, versa.Transact(t.Context(), versa.Namespace(table, tenant), "p", func(tx *versa.Tx) error { return q.AddIn(tx, value, opts...) }))
}

func TestADropLeavesAnotherTenantsHandlerItsLease(t *testing.T) {
	table := open(t, "memory:")
	mail := queue.New[string](table, "mail")
	addFrom(t, table, "globex", mail, "first", queue.Group("g"))
	addFrom(t, table, "acme", mail, "top-secret", queue.Group("g"))
	addFrom(t, table, "globex", mail, "last", queue.Group("g"))
	var handled []string
	must(mail.Drain(t.Context(), func(_ context.Context, m *queue.Message[string]) error {
		if handled = append(handled, m.Value); len(handled) == 1 {
			must(0, versa.DropNamespace(t.Context(), table, "acme"))
			wantHolders(t, table)
		}
		err := versa.Transact(t.Context(), table, "p", m.DoneIn)
		if err != nil {
			t.Errorf("%s: %v", m.Value, err)
		}
		return err
	}))
	if !slices.Equal(handled, []string{"first", "last"}) {
		t.Errorf("handled %q", handled)
	}
}

// A scanHook is a store that calls a function after each scan, which may change the rows.
type scanHook struct {
	driver.Store
	after func(driver.Range, []driver.Row)
}

func (h scanHook) Scan(ctx context.Context, r driver.Range) ([]driver.Row, string, error) {
	rows, next, err := h.Store.Scan(ctx, r)
	h.after(r, rows)
	return rows, next, err
}

func TestADropFindsAMessageThatAHandlerHasPassedOn(t *testing.T) {
	passOn := func() {}
	table := open(t, "memory:", versa.WithStoreWrapper(func(s driver.Store) driver.Store {
		return scanHook{s, func(r driver.Range, _ []driver.Row) {
			if r.AllNamespaces && r.Kind == driver.Message {
				passOn()
			}
		}}
	}))
	orders, mail := queue.New[string](table, "orders"), queue.New[string](table, "mail")
	addFrom(t, table, "acme", orders, "top-secret")
	passOn = sync.OnceFunc(func() {
		must(orders.Drain(t.Context(), func(ctx context.Context, m *queue.Message[string]) error {
			return versa.Transact(ctx, versa.Namespace(table, m.Namespace), "p", func(tx *versa.Tx) error {
				return errors.Join(mail.AddIn(tx, m.Value), m.DoneIn(tx))
			})
		}))
	})
	must(0, versa.DropNamespace(t.Context(), table, "acme"))
	wantHolders(t, table)
}

func TestADropFindsWhatAnInterruptedPurgeHasLeft(t *testing.T) {
	store := new(mortal)
	table := open(t, "memory:", versa.WithStoreWrapper(store.wrap))
	mail := queue.New[string](table, "mail")
	addFrom(t, table, "acme", mail, "top-secret", queue.Group("g"))
	store.fatal = func(s driver.Swap) bool {
		return s.Row.Key.Kind == driver.Message && message.ClassOf(s.Row.Key) == message.Grouped
	}
	if _, err := mail.Purge(t.Context()); err == nil {
		t.Fatal("the process has not died")
	}
	store.fatal = nil
	addFrom(t, table, "globex", mail, "kept", queue.Group("g"))
	must(0, versa.DropNamespace(t.Context(), table, "acme"))
	wantHolders(t, table)
	if depth := must(mail.Stats(t.Context(), 0)).Depth; depth != 1 {
		t.Errorf("the queue has %d messages, want the other tenant's", depth)
	}
}

func TestACollectionErasesUnderItsPrefixAndPartition(t *testing.T) {
	table := open(t, "memory:")
	people := versa.NewCollection[string](table).Prefixed("person/").At("people")
	must(people.Put(t.Context(), "ada", "top-secret"))
	must(0, people.Erase(t.Context(), "ada"))
	wantHolders(t, table)
}
