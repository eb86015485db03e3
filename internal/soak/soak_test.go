package soak

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa"
	_ "github.com/versa-store/versa/backends/cosmos"
	_ "github.com/versa-store/versa/backends/dynamo"
	_ "github.com/versa-store/versa/backends/mysql"
	_ "github.com/versa-store/versa/backends/postgres"
	"github.com/versa-store/versa/conformance"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/history"
	"github.com/versa-store/versa/internal/queueload"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/queue"
	"github.com/versa-store/versa/retry"
)

var seed = flag.Uint64("seed", 1, "the seed of the faults and of the first history")

const (
	faultShare   = 0.02
	repositories = 4
	clients      = 8
	clientCalls  = 12
	memorySlack  = 8 << 20
	// On Cosmos DB a repository caches ETags and rows, up to a fixed number that the slow stand-in never reaches.
	// Those caches take about this much for each call, since every history has new keys.
	cosmosCacheBytes = 1 << 10
)

// A load says how much to run. It ends at whichever limit comes first.
type load struct {
	calls     int
	batches   int // of messages, spread over those calls
	time      time.Duration
	histories int           // at once
	timeout   time.Duration // of an attempt; short, since two sorts of fault last that long
}

func loadFor(kind testenv.Kind) load {
	full := os.Getenv("VERSA_SOAK") == "full"
	switch standIn := kind == testenv.DynamoDB || kind == testenv.Cosmos; {
	case standIn && full:
		return load{1_000_000, 40, 5 * time.Minute, 1, time.Second}
	case standIn:
		return load{250, 2, time.Hour, 1, time.Second}
	case full && kind != testenv.MariaDB:
		return load{1_000_000, 4000, time.Hour, 12, 300 * time.Millisecond}
	case full:
		return load{200_000, 800, time.Hour, 12, 300 * time.Millisecond}
	}
	return load{1500, 6, time.Hour, 4, 500 * time.Millisecond}
}

func TestSoak(t *testing.T) {
	for _, kind := range testenv.Servers {
		t.Run(string(kind), func(t *testing.T) { soakServer(t, kind, loadFor(kind)) })
	}
	// Cosmos DB has only a stand-in here, so this is how its way of committing across partitions meets a real server.
	t.Run("postgres-intents", func(t *testing.T) {
		l := loadFor(testenv.Postgres)
		l.calls, l.batches = min(l.calls, 200_000), min(l.batches, 800)
		soakServer(t, testenv.Postgres, l, versa.WithStoreWrapper(testenv.ForceIntents))
	})
}

func soakServer(t *testing.T, kind testenv.Kind, l load, opts ...versa.Option) {
	serverURL := testenv.URL(t, kind)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	s := start(t, serverURL, l, opts)
	defer s.stop()
	s.run()
	s.report(kind)
	s.wire.SetRule(nil)
	if err := s.messages.Check(t.Context(), s.repos[0]); err != nil {
		t.Error(err)
	}
	if err := history.CheckEntries(t.Context(), s.repos[0]); err != nil {
		t.Error(err)
	}
}

type soak struct {
	load
	t      *testing.T
	direct versa.Repository
	wire   *proxy.Proxy
	repos  []versa.Repository
	began  time.Time

	messages queueload.Load

	mu     sync.Mutex
	counts history.Counts
	heap   []uint64 // live bytes, after every tenth of the load
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, serverURL string, l load, opts []versa.Option) *soak {
	url := must(conformance.URLWithTable(serverURL, "soak_"+strings.ToLower(rand.Text()[:10])))
	s := &soak{load: l, t: t, messages: queueload.Load{Batches: l.batches}, direct: must(versa.Open(t.Context(), url, append(slices.Clip(opts), versa.WithCreate())...)), wire: must(proxy.New(url))}
	opts = append(opts, versa.WithStoreWrapper(s.wire.Wrap), versa.WithRetry(retry.Policy{AttemptTimeout: l.timeout}), versa.WithLogger(slog.New(slog.DiscardHandler)))
	for range repositories {
		s.repos = append(s.repos, must(versa.Open(t.Context(), s.wire.URL(), opts...)))
	}
	if err := versa.Declare(t.Context(), s.repos[0], slices.Concat(history.Indexes, []versa.Declaration{queueload.Subscription})...); err != nil {
		t.Fatal(err)
	}
	s.wire.SetRule(s.wire.Mix(*seed, faultShare))
	return s
}

func (s *soak) run() {
	s.began = time.Now()
	var number atomic.Uint64
	group, ctx := errgroup.WithContext(s.t.Context())
	group.Go(func() error { return s.runQueues(ctx) })
	for range s.histories {
		group.Go(func() error {
			for ctx.Err() == nil && s.progress() < 1 {
				if err := s.checkHistory(ctx, *seed+number.Add(1)-1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		s.t.Fatal(err)
	}
}

// runQueues has two repositories work on what all of them produce.
func (s *soak) runQueues(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	for _, repo := range s.repos[:2] {
		group.Go(func() error {
			return queueload.Work(working, repo, queue.Workers(clients), queue.Lease(5*s.timeout+time.Second))
		})
	}
	group.Go(func() error {
		defer stop()
		if err := s.produce(ctx); err != nil {
			return err
		}
		return queueload.AwaitIdle(ctx, s.direct)
	})
	return group.Wait()
}

// produce keeps pace with the histories.
func (s *soak) produce(ctx context.Context) error {
	for batch := 0; batch < s.batches; {
		var err error
		if float64(batch) <= s.progress()*float64(s.batches) {
			err = s.messages.Produce(ctx, s.repos[batch%repositories], batch)
			batch++
		} else {
			err = retry.Sleep(ctx, 20*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) checkHistory(ctx context.Context, seed uint64) error {
	h := history.Record(ctx, history.Workload{
		Seed: seed, Repos: s.repos, Partition: fmt.Sprint(seed), Spanning: seed&1 != 0, Indexed: seed&2 != 0, Clients: clients, Calls: clientCalls,
	})
	if err := h.Check(); err != nil {
		return err
	}
	tenths := int(10 * s.progress())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts.Add(h.Counts); tenths >= len(s.heap) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		s.heap = append(s.heap, stats.HeapAlloc)
	}
	return nil
}

func (s *soak) progress() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(float64(s.counts.Calls)/float64(s.calls), float64(time.Since(s.began))/float64(s.time))
}

func (s *soak) report(kind testenv.Kind) {
	var settled int64
	for _, repo := range s.repos {
		settled += versa.StatsOf(repo).Settled
	}
	c, faults := s.counts, s.wire.Counts().Faults
	early, late := s.heap[len(s.heap)/5], s.heap[len(s.heap)-1]
	s.t.Logf("%s (%s): %d calls in %.0f s, %d of them writes; %d messages; %d duplicates; %d faults; %d settled; %d unknown; %d failed cleanly; live heap %.1f MB, then %.1f MB",
		testenv.Name(kind), s.wire, c.Calls, time.Since(s.began).Seconds(), c.Writes, s.messages.Messages(), c.Duplicates, faults, settled, c.Unknown, c.Failed, float64(early)/1e6, float64(late)/1e6)
	if faults == 0 || c.Unknown+c.Failed > c.Calls/20 {
		s.t.Error("the histories show little, with no faults or with so many calls failing")
	}
	if c.Duplicates == 0 && c.Calls > 1000 { // fewer may have none by chance
		s.t.Error("no two writes competed for a unique value")
	}
	allowed := early + memorySlack
	if kind == testenv.Cosmos {
		allowed += cosmosCacheBytes * uint64(c.Calls)
	}
	if late > allowed {
		s.t.Errorf("memory grew: %v", s.heap)
	}
}

func (s *soak) stop() {
	s.wire.SetRule(nil)
	for _, repo := range s.repos {
		if err := repo.Close(); err != nil {
			s.t.Error(err)
		}
	}
	// pgx closes a timed-out connection in the background, within 15 seconds.
	for deadline := time.Now().Add(20 * time.Second); s.wire.Counts().Open > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Errorf("%d connections are still open after Close", s.wire.Counts().Open)
			break
		}
	}
	_ = s.wire.Close()
	if err := versa.Driver(s.direct).(driver.Admin).DropTable(context.Background()); err != nil {
		s.t.Error(err)
	}
	_ = s.direct.Close()
}
