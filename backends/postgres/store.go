package postgres

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlscan"
	"github.com/versa-store/versa/retry"
)

// A table reads and writes rows, either through the pool or inside one transaction.
type table struct {
	sql     *statements
	scanner sqlscan.Scanner
	// send runs the steps that build returns, in one round trip and one
	// transaction. It calls build again if it has to start over.
	send func(ctx context.Context, build func() []step) error
}

// A store is a [table] whose requests each take a connection from the pool.
type store struct {
	table
	pool *pool
	name sqlpolicy.Table
	rls  bool
	id   string // the same for all stores that initialize a connection alike

	trustsPooler bool     // prepare=true: statements are prepared even behind a pooler
	bySchema     sync.Map // the cache of [store.statementsIn]

	behindPooler atomic.Bool // as the last connection to be initialized was
	takenInBatch sqlpolicy.TakenKeys
	takenInChain sqlpolicy.TakenKeys

	// Each of these costs speed, so it is turned on only once an error has shown the need.
	unnamed      atomic.Bool // prepared statements get lost
	setIsolation atomic.Bool // the default isolation is stricter than READ COMMITTED
	hasTrigger   atomic.Bool // see [noTriggerSQL]
}

var _ interface {
	driver.Store
	driver.Merger
	driver.Grouper
	driver.DurableReader
	driver.Sweeper
	driver.Pooler
	driver.Admin
	driver.Doctor
} = (*store)(nil)

func newStore(pool *pool, name sqlpolicy.Table, rls bool) *store {
	s := &store{pool: pool, name: name, rls: rls, id: name.String()}
	if rls {
		s.id += " rls"
	}
	s.table = table{sql: newStatements(s.quotedName(), rls), send: s.sendPooled}
	return s
}

func (s *store) quotedName() string { return s.name.Quoted(`"`) }

func (s *store) Limits() driver.Limits {
	return driver.Limits{
		System:     "postgresql",
		Table:      s.name.String(),
		ValueBytes: 64 << 20,
		ReadKeys:   256,
		Lanes:      s.pool.policy.MaxOpen,
		Borrowed:   s.pool.borrowed,

		SpansPartitions: true,
	}
}

func (s *store) sendPooled(ctx context.Context, build func() []step) error {
	c, err := s.pool.acquire(ctx)
	if err != nil {
		return err
	}
	err = s.sendOn(ctx, c, build())
	// A chain may fail, and then commitSQL may find that another writer has inserted a key first.
	for again := 0; again < 2 && isFailedCondition(err) && !c.IsClosed(); again++ {
		err = s.sendOn(ctx, c, build())
	}
	// If the connection ended before that, the core must retry. Any other division by zero is from a user's trigger or constraint.
	interrupted := isFailedCondition(err) && c.IsClosed()
	s.adapt(err)
	s.pool.release(c, err)
	if interrupted {
		return retry.Mark(s.classify(err), retry.NotApplied)
	}
	return s.classify(err)
}

// adapt changes how later requests are sent, the retry among them, so that they avoid this failure.
func (s *store) adapt(err error) {
	switch {
	case isStatementLost(err):
		s.unnamed.Store(true)
	case codeOf(err) == serializationFailure:
		s.setIsolation.Store(true)
	}
}

// sendOn runs the steps, after those that set up their connection and transaction.
func (s *store) sendOn(ctx context.Context, c connection, steps []step) error {
	var prelude []step
	if s.setIsolation.Load() || steps[0].statement == s.sql.noTrigger {
		prelude = append(prelude, step{statement: readCommitted})
	}
	prelude = append(prelude, c.encodingSteps()...)
	initialized := c.initialized[s.id]
	if !initialized {
		prelude = append(prelude, s.initStep(c))
	}
	switch last := steps[len(steps)-1]; {
	case c.tuned:
	case last.needsTuning:
		prelude = append(prelude, step{statement: tuneTransaction})
	case last.writes:
		prelude = append(prelude, step{statement: showWarnings})
	}
	if prelude != nil {
		steps = slices.Concat(prelude, steps)
	}
	var prepared preparedSet
	if (c.direct || s.trustsPooler) && !s.unnamed.Load() {
		prepared = c.prepared
	}
	err := exchange(ctx, c.PgConn, prepared, steps)
	if err == nil && !initialized {
		c.initialized[s.id], c.tuned = true, c.direct && !s.pool.borrowed
		s.behindPooler.Store(!c.direct)
	}
	return err
}

// keepsPlans reports whether the next statement is likely to be prepared.
func (s *store) keepsPlans() bool {
	return (s.trustsPooler || !s.behindPooler.Load()) && !s.unnamed.Load()
}

// initStep is a store's first step on a connection. It tunes the session unless that is
// shared through a pooler, which shows itself by reporting a process id that is not the server's.
func (s *store) initStep(c connection) step {
	a := newArgs(1)
	if s.pool.borrowed {
		a.nullable(nil)
	} else {
		a.int64(int64(c.PID()))
	}
	return step{statement: s.sql.init, args: a.values, row: func(fields [][]byte) {
		c.direct = integer(fields[0]) == int64(c.PID())
	}}
}

// encodingSteps keep the server from converting text, for the rest of the
// transaction. It would do so even in the binary format. The server reports each
// change of client_encoding, and a pooler passes that on.
func (c connection) encodingSteps() []step {
	if c.ParameterStatus("client_encoding") == cmp.Or(c.ParameterStatus("server_encoding"), "UTF8") {
		return nil
	}
	return []step{{statement: keepEncoding}}
}
