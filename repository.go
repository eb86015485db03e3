package versa

import (
	"context"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
	"github.com/versa-store/versa/internal/sweep"
)

// A repository is one namespace of an engine.
type repository struct {
	*engine
	namespace string
	owner     bool  // whether Close closes the engine
	broken    error // why every call fails, if it does
	closed    atomic.Bool
}

func (r *repository) view() *repository { return r }

// Namespace returns the records of one tenant, which nothing outside it can
// reach. The name is 1 to 63 bytes of UTF-8 without NUL. With a bad name, or if
// r has a namespace already, every call of the result is ErrInvalid.
//
// The result is cheap to make and shares the connections of r. It need not be
// closed, and closing it leaves r open.
func Namespace(r Repository, name string) Repository {
	parent := r.view()
	broken := parent.broken
	if broken == nil && parent.namespace != "" {
		broken = errs.Invalidf("the repository has a namespace already; call Namespace on one that has none")
	}
	if broken == nil {
		broken = row.ValidateNamespace(name)
	}
	return &repository{engine: parent.engine, namespace: name, broken: broken}
}

// NamespaceOf returns the namespace of r, which is empty if it has none. The
// error is the one that every call of r would return: ErrInvalid or ErrClosed.
func NamespaceOf(r Repository) (string, error) {
	if err := r.view().usable(); err != nil {
		return "", describe(err, "namespace", Key{})
	}
	return r.view().namespace, nil
}

// Driver returns the backend beneath r, for tools that manage its table or move
// its rows. It is not confined to the namespace of r, and r still closes it.
func Driver(r Repository) driver.Store { return r.view().backend }

func (r *repository) usable() error {
	if r.closed.Load() || r.client.Closed() {
		return errs.New(ErrClosed, nil)
	}
	return r.broken
}

func (r *repository) Close() error {
	if r.owner {
		return r.close()
	}
	r.closed.Store(true)
	return nil
}

// Stats describes a repository and all of its namespaces since it was opened.
type Stats struct {
	driver.PoolStats

	Calls     int64
	Requests  int64   // sent to the backend; one may carry many calls
	Retries   int64   // requests repeated after a failure
	Conflicts int64   // races lost, and conflicts returned
	Settled   int64   // writes whose fate had to be learnt from the trail
	Cost      float64 // request units on Cosmos DB, capacity units on DynamoDB
}

// StatsOf returns the figures of r.
func StatsOf(r Repository) Stats {
	s := r.view().client.Stats()
	stats := Stats{
		Calls: s.Calls.Load(), Requests: s.Requests.Load(), Retries: s.Retries.Load(),
		Conflicts: s.Conflicts.Load(), Settled: s.Settled.Load(), Cost: s.Cost.Total(),
	}
	if pooler, ok := Driver(r).(driver.Pooler); ok {
		stats.PoolStats = pooler.PoolStats()
	}
	return stats
}

// Sweep removes every tombstone, receipt and expired record that has been dead
// for an hour, in all namespaces, and returns how many. Writers do this as they
// go, so it is never required. On DynamoDB and Cosmos DB the server's TTL does it.
//
// On Cosmos DB it instead finishes what [Stranded] counts, and returns how many rows it found to finish.
func Sweep(ctx context.Context, r Repository) (removed int, err error) {
	err = r.view().do(ctx, OpSweep, Key{}, func(c *request.Call) error {
		if removed, err = r.view().table.Sweeps.All(c); err != nil {
			return err
		}
		finished, err := sweep.Commits(c, r.view().span, true)
		removed += finished
		return err
	})
	return removed, err
}

// Stranded returns how many rows, in all namespaces, were left by commits across partitions
// whose process stopped midway. Only a backend that needs several requests for such a
// commit has any, as Cosmos DB does, and there it scans the table. They do no harm: readers
// see through them, and the next writer of each record finishes them, as does [Sweep].
func Stranded(ctx context.Context, r Repository) (rows int, err error) {
	err = r.view().do(ctx, OpSweep, Key{}, func(c *request.Call) (err error) {
		rows, err = sweep.Commits(c, r.view().span, false)
		return err
	})
	return rows, err
}
