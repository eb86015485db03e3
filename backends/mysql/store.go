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
	ByPrimaryKey:   byPrimaryKey,
	AppendTrail:    "CONCAT(trail_current, ?)",
	OwnerPartition: "SUBSTRING_INDEX(SUBSTRING_INDEX(r.value, X'22', 2), X'22', -1)",
	OwnerID:        "SUBSTRING_INDEX(SUBSTRING_INDEX(r.value, X'22', 4), X'22', -1)",
	Random:         "RAND() * %d",
	Overdue:        "SYSDATE(6) NOT BETWEEN NOW(6) + INTERVAL 1 MICROSECOND AND NOW(6) + INTERVAL %s MICROSECOND", // also true if SYSDATE is set to mean NOW
	LimitParameter: "?",
	After:          after,
	Condition:      condition,
	MayHold:        mayHold,
}

// byPrimaryKey keeps the planner from scanning, and so locking, all of a small table.
const byPrimaryKey = " FORCE INDEX (PRIMARY)"

// after spells out a comparison of rows, since neither server turns (a, b) > (x, y) into an index range.
func after(columns, values []string) string {
	greater := columns[0] + " > " + values[0]
	if len(columns) == 1 {
		return greater
	}
	return "(" + greater + " OR " + columns[0] + " = " + values[0] + " AND " + after(columns[1:], values[1:]) + ")"
}

type store struct {
	table      *sqlstore.Table
	inserts    []string // see [insertStatements]
	compact    []string // see [compactStatements]
	pool       *pool
	logger     *slog.Logger
	unprepared atomic.Bool // arguments are written into the statements' text
	semiSync   atomic.Pointer[semiSyncAnswer]
	takenKeys  sqlpolicy.TakenKeys
	// lastBatchMissed means that a swap of the last batch was not applied, so the next compares before it writes.
	lastBatchMissed atomic.Bool
}

var _ driver.DurableReader = (*store)(nil)

// newStore leaves it to its caller to set the pool.
func newStore(name sqlpolicy.Table, logger *slog.Logger) *store {
	table := sqlstore.NewTable(name, &dialect)
	return &store{table: table, inserts: insertStatements(table), compact: compactStatements(table), logger: logger}
}

func (s *store) Limits() driver.Limits {
	return driver.Limits{
		System: "mysql",
		Table:  s.table.Name.String(),
		// Two such values in hexadecimal fit MariaDB's default max_allowed_packet of 16 MiB.
		ValueBytes: 3 << 20,
		// At a thousand, MariaDB turns a list of values into a join.
		ReadKeys: 256,
		Lanes:    s.pool.policy.MaxOpen,
		Borrowed: s.pool.borrowed(),

		SpansPartitions: true,
	}
}

// use runs fn on one connection, and classifies its error.
func (s *store) use(ctx context.Context, fn func(context.Context, *connection) error) error {
	conn, err := s.pool.acquire(ctx, forVersa)
	if err != nil {
		return s.classify(err)
	}
	defer conn.release()
	conn.unprepared = s.unprepared.Load()
	if err = fn(conn.watch(ctx), conn); err == nil {
		return nil
	}
	if ctx.Err() != nil && serverError(err) == nil {
		err = retry.Mark(ctx.Err(), retry.ClassOf(err))
	}
	if is(err, codeTooManyStatements, codeUnknownStatement) {
		s.unprepared.Store(true) // the server, or a proxy before it, will not keep them
	}
	conn.discard = s.pool.noteError(err) || conn.discard
	return s.classify(err)
}

// autocommit is [store.use] for statements that must each commit by themselves.
// On a connection whose settings prevent that, it runs them in a transaction.
func (s *store) autocommit(ctx context.Context, fn func(context.Context, sqlstore.Querier) error) error {
	return s.use(ctx, func(ctx context.Context, conn *connection) error {
		if !conn.needsTransaction {
			return fn(ctx, conn)
		}
		return transact(ctx, conn, true, func(tx *pipeline) error {
			if err := tx.flush(ctx); err != nil {
				return err
			}
			return fn(ctx, conn)
		})
	})
}
