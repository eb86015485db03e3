package mysql

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

var dialect = sqlstore.Dialect{
	ByPrimaryKey: byPrimaryKey,
	AppendTrail:  "CONCAT(trail_current, ?)",
	Random:       "RAND() * %d",
	After:        after,
	Condition:    condition,
	MayHold:      mayHold,
}

// byPrimaryKey keeps the planner from scanning, and so locking, all of a small table.
const byPrimaryKey = " FORCE INDEX (PRIMARY)"

// after spells out a comparison of rows, which neither server makes into an index range.
func after(columns, values []string) string {
	greater := columns[0] + " > " + values[0]
	if len(columns) == 1 {
		return greater
	}
	return "(" + greater + " OR " + columns[0] + " = " + values[0] + " AND " + after(columns[1:], values[1:]) + ")"
}

// A pool is Versa's own or the caller's. Its errors are marked as not applied.
type pool interface {
	// borrow returns a connection for Versa's statements.
	borrow(ctx context.Context) (*lease, error)
	// borrowForSession returns a connection for the caller's, which must be discarded afterwards.
	borrowForSession(ctx context.Context) (*lease, error)
	// killHolder ends the server's session that holds a named lock.
	killHolder(ctx context.Context, lock string)
	// suspect has the idle connections tested before their next use, and retire has them closed.
	suspect()
	retire()
	stats() driver.PoolStats
	close() error
}

type store struct {
	table      *sqlstore.Table
	pool       pool
	limit      *sqlpolicy.ServerLimit
	policy     driver.PoolPolicy
	logger     *slog.Logger
	borrowed   bool
	unprepared atomic.Bool // arguments are written into the statements' text
	semiSync   atomic.Pointer[semiSyncAnswer]
}

var _ driver.DurableReader = (*store)(nil)

func (s *store) Limits() driver.Limits {
	return driver.Limits{
		System: "mysql",
		Table:  s.table.Name.String(),
		// Two such values in hexadecimal fit MariaDB's default max_allowed_packet of 16 MiB.
		ValueBytes: 3 << 20,
		// At a thousand, MariaDB turns a list of values into a join.
		ReadKeys: 256,
		Lanes:    s.policy.MaxOpen,
		Borrowed: s.borrowed,
	}
}

func (s *store) PoolStats() driver.PoolStats { return s.pool.stats() }

func (s *store) Close() error { return s.pool.close() }

func (s *store) setPool(p pool) {
	s.pool = p
	s.limit = sqlpolicy.NewServerLimit(isServerFull, func() (open, idle int) {
		stats := p.stats()
		return stats.Open, stats.Idle
	})
}

// acquire calls borrow, but while the server is full waits for a connection that is open.
func (s *store) acquire(ctx context.Context, borrow func(context.Context) (*lease, error)) (l *lease, err error) {
	err = s.limit.Acquire(ctx, s.policy.WaitTimeout, func() error {
		l, err = borrow(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.limit = s.limit
	return l, nil
}

// use runs fn on one connection, and classes its error.
func (s *store) use(ctx context.Context, fn func(context.Context, *lease) error) error {
	l, err := s.acquire(ctx, s.pool.borrow)
	if err != nil {
		return s.classify(err)
	}
	defer l.release()
	l.unprepared = s.unprepared.Load()
	if err = fn(l.watch(ctx), l); err == nil {
		return nil
	}
	if ctx.Err() != nil && serverError(err) == nil {
		err = retry.Mark(ctx.Err(), retry.ClassOf(err))
	}
	if is(err, codeTooManyStatements, codeUnknownStatement) {
		s.unprepared.Store(true) // the server, or a proxy before it, will not keep them
	}
	l.spoiled = s.learnFrom(err) || l.spoiled
	return s.classify(err)
}

// autocommit is use for statements that each stand alone.
func (s *store) autocommit(ctx context.Context, fn func(context.Context, sqlstore.Querier) error) error {
	return s.use(ctx, func(ctx context.Context, l *lease) error {
		if !l.needsTransaction {
			return fn(ctx, l)
		}
		return transact(ctx, l, true, func(tx *script) error {
			if err := tx.flush(ctx); err != nil {
				return err
			}
			return fn(ctx, l)
		})
	})
}

// learnFrom acts on what an error says of the server, and reports whether its connection must be closed.
func (s *store) learnFrom(err error) (spoiled bool) {
	switch {
	case isReadOnly(err):
		s.pool.retire() // a former primary still answers pings
		return true
	case isLost(err):
		s.pool.suspect()
		return true
	}
	return false
}
