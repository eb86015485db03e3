package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// upkeepTimeout bounds the statements that begin a transaction and roll it back.
const upkeepTimeout = 5 * time.Second

var (
	errTxEnded  = retry.Mark(fmt.Errorf("%w: its transaction has ended", versa.ErrClosed), retry.Permanent)
	errRowsOpen = retry.Mark(errors.New("the rows of an earlier query are still open; close them first"), retry.Permanent)
)

// A transaction holds one connection for InTx or WithConn. It is a [driver.Tx].
type transaction struct {
	table
	store        *store
	ctx          context.Context // of the whole call
	namespace    string
	id           transactionID
	identity     string      // the connection's users before it began
	serializable bool        // so its COMMIT itself may fail
	reclaimed    atomic.Bool // the connection is closed, and no longer the pool's

	mu       sync.Mutex // one statement at a time, and the fields below
	conn     connection
	rows     pgx.Rows // of the caller's latest query
	failure  error
	wasReset bool
	ended    bool // the connection is no longer its own

	opaque           bool // the caller's latest statement may be one that was prepared under a name
	mayHaveCommitted bool // by such a statement
}

const identitySQL = "format('%I %I', session_user, current_user)"

// observe notes what ending the transaction will need, and the schema of the table named $1.
var observe = &statement{sql: `SELECT pg_backend_pid(), transaction_timestamp(), ` + identitySQL + `,
	(SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass($1::text)), current_setting('transaction_isolation')`}

// begin takes one round trip.
func (t *transaction) begin(session Session, needsTable bool) error {
	beginSQL, err := session.beginSQL()
	if err != nil {
		return retry.Mark(fmt.Errorf("%w: %w", versa.ErrInvalid, err), retry.Permanent)
	}
	var schema string
	observed := step{statement: observe, args: [][]byte{nil}, row: func(f [][]byte) {
		t.id, t.identity, schema = transactionID{integer(f[0]), slices.Clone(f[1])}, string(f[2]), string(f[3])
		t.serializable = string(f[4]) == "serializable"
	}}
	steps := slices.Concat([]step{{statement: &statement{sql: beginSQL}}}, t.conn.encodingSteps(), []step{observed})
	if needsTable {
		observed.args[0] = []byte(t.store.quotedName())
		steps = append(steps, step{statement: t.store.sql.greet, args: [][]byte{nil}}) // only for its check of the table
	}
	ctx, cancel := context.WithTimeout(t.ctx, upkeepTimeout)
	defer cancel()
	if err := exchange(ctx, t.conn.PgConn, nil, append(steps, t.setUp(session))); err != nil {
		return t.fail(t.classifyBegin(err))
	}
	// The session may change search_path, but the table must stay the one where a receipt is looked for.
	t.table = table{sql: t.store.statementsIn(schema), send: t.sendInside}
	return nil
}

func (t *transaction) classifyBegin(err error) error {
	if code := codeOf(err); code != nullNotAllowed && code != unknownTable && code != unknownSchema && classOf(err) == retry.Permanent {
		return retry.Mark(fmt.Errorf("the session's role or settings cannot be applied: %w", err), retry.Permanent)
	}
	return t.classifyOwn(err)
}

// classifyOwn marks the failure of a statement of Versa's. Before COMMIT, nothing is in doubt.
func (t *transaction) classifyOwn(err error) error {
	return retry.Unapplied(t.store.classify(err))
}

// setUp returns the step that applies the session, and then any row-level security.
func (t *transaction) setUp(session Session) step {
	// A backstop for a process that freezes or vanishes with the transaction open.
	idleLimit := min((t.store.pool.policy.HoldLimit + upkeepTimeout).Milliseconds(), math.MaxInt32)
	pairs := newArgs(32)
	if t.conn.tuned {
		for _, s := range tuning {
			pairs.text(s.name)
			pairs.nullable(nil) // the server's own value
		}
	}
	for _, s := range append([]setting{{"idle_in_transaction_session_timeout", strconv.FormatInt(idleLimit, 10)}}, session.locals()...) {
		pairs.text(s.name)
		pairs.text(s.value)
	}
	sql := "SELECT $1::text"
	if t.store.rls {
		sql = t.store.sql.enter.sql
	}
	return step{
		statement: &statement{sql: sql + ", applied.* FROM " + applySettings},
		args:      append([][]byte{[]byte(namespacePrefix + t.namespace)}, pairs.arrays([]uint32{pgtype.TextOID, pgtype.TextOID})...),
	}
}

// lend runs the caller's function, and takes the connection from it if that lasts too long.
func (t *transaction) lend(borrower sqlpolicy.Borrower, fn func(context.Context) error) (err error) {
	pool := t.store.pool
	ctx, stop := borrower.Watch(t.ctx, pool.policy.HoldLimit, pool.logger, t.reclaim)
	defer func() {
		t.closeRows()
		if cause := stop(); cause != nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.failure, err = cause, cause
		}
	}()
	return fn(ctx)
}

// reclaim runs beside the function, so it touches only the socket and the pool.
func (t *transaction) reclaim() {
	t.reclaimed.Store(true)
	_ = t.conn.Conn().Close()
	t.store.pool.orphans.add(t.id)
	t.conn.pooled.Hijack()
}

func (t *transaction) closeRows() {
	t.mu.Lock()
	rows := t.rows
	t.mu.Unlock()
	if rows != nil {
		rows.Close()
	}
}

// use runs one statement, unless the transaction has failed or ended.
func (t *transaction) use(statement func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended || t.reclaimed.Load():
		return errTxEnded
	case t.failure != nil:
		return t.failure
	case t.conn.IsBusy():
		return errRowsOpen
	}
	return statement()
}

// fail keeps the first failure, and returns err. It needs t.mu.
func (t *transaction) fail(err error) error {
	if t.failure == nil {
		t.failure = err
	}
	return err
}

// note looks at what one of the caller's statements left behind. It needs t.mu.
func (t *transaction) note(tag pgconn.CommandTag, err error) error {
	switch {
	case t.ended:
	case t.mayHaveEnded(tag):
		t.mayHaveCommitted = true
		return t.fail(errors.Join(driver.ErrTxEnded, err))
	case err != nil && (t.conn.IsClosed() || codeOf(err) != ""):
		_ = t.fail(classifyInTx(err, t.conn.IsClosed()))
	}
	return err
}

// mayHaveEnded goes by the reply, since a statement that was prepared under a name shows no SQL to admit.
func (t *transaction) mayHaveEnded(tag pgconn.CommandTag) bool {
	if tag.String() == "COMMIT" {
		return true
	}
	if t.conn.IsClosed() {
		return t.opaque
	}
	return t.conn.TxStatus() == 'I'
}

// sendInside prepares nothing: a pooler that lost the statement would fail the whole transaction.
func (t *transaction) sendInside(ctx context.Context, build func() []step) error {
	return t.use(func() error {
		// The call may have been for another namespace than the caller's own SQL is in.
		steps := t.enter(append(t.conn.encodingSteps(), build()...), t.namespace)
		if err := exchange(ctx, t.conn.PgConn, nil, steps); err != nil {
			return t.fail(t.classifyOwn(err))
		}
		return nil
	})
}

func (t *transaction) Limits() driver.Limits { return t.store.Limits() }

func (t *transaction) Failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

// statementsIn returns the table's statements with its schema spelt out, as the server quotes it.
func (s *store) statementsIn(schema string) *statements {
	if schema == "" {
		return s.sql
	}
	known, ok := s.bySchema.Load(schema)
	if !ok {
		known, _ = s.bySchema.LoadOrStore(schema, newStatements(schema+`."`+s.name.Name+`"`, s.rls))
	}
	return known.(*statements)
}
