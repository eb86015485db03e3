package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlsession"
	"github.com/versa-store/versa/retry"
)

// rollbackTimeout bounds the statements that undo a transaction, or a part of it.
const rollbackTimeout = 5 * time.Second

// A transaction is the connection of one InTx or WithConn. It is a [sqlsession.Conn].
type transaction struct {
	table
	store      *store
	conn       connection
	session    Session
	namespace  string
	needsTable bool

	id           transactionID
	identity     string // the connection's users before it began
	serializable bool   // so its COMMIT itself may fail

	opaque   bool              // the caller's latest statement may be one that was prepared under a name
	tag      pgconn.CommandTag // the reply to that statement
	lastErr  error             // tells the pool what to make of the connection
	wasReset bool
	released bool // the connection is no longer its own
}

const identitySQL = "format('%I %I', session_user, current_user)"

// observe notes what ending the transaction will need, and the schema of the table named $1.
var observe = &statement{sql: `SELECT pg_backend_pid(), transaction_timestamp(), ` + identitySQL + `,
	(SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass($1::text)), current_setting('transaction_isolation')`}

// Begin takes one round trip.
func (t *transaction) Begin(ctx context.Context) error {
	beginSQL, err := t.session.beginSQL()
	if err != nil {
		return sqlsession.Invalid(err)
	}
	var schema string
	observed := step{statement: observe, args: [][]byte{nil}, row: func(f [][]byte) {
		t.id, t.identity, schema = transactionID{integer(f[0]), slices.Clone(f[1])}, string(f[2]), string(f[3])
		t.serializable = string(f[4]) == "serializable"
	}}
	steps := slices.Concat([]step{{statement: &statement{sql: beginSQL}}}, t.conn.encodingSteps(), []step{observed})
	if t.needsTable {
		observed.args[0] = []byte(t.store.quotedName())
		steps = append(steps, step{statement: t.store.sql.init, args: [][]byte{nil}}) // only for its check of the table
	}
	if err := exchange(ctx, t.conn.PgConn, nil, append(steps, t.setUp())); err != nil {
		return t.classifyBegin(err)
	}
	// The session may change search_path, but the table must stay the one where the commit marker is looked for.
	t.table = table{sql: t.store.statementsIn(schema), send: t.sendInside}
	return nil
}

func (t *transaction) classifyBegin(err error) error {
	if code := codeOf(err); code != nullNotAllowed && code != unknownTable && code != unknownSchema && classOf(err) == retry.Permanent {
		return retry.Mark(fmt.Errorf("the session's role or settings cannot be applied: %w", err), retry.Permanent)
	}
	return t.classifyOwn(err)
}

// classifyOwn marks the failure of a statement of Versa's. Before COMMIT, nothing has been applied.
func (t *transaction) classifyOwn(err error) error {
	t.lastErr = cmp.Or(err, t.lastErr)
	return retry.Unapplied(t.store.classify(err))
}

// setUp returns the step that applies the session, and then any row-level security.
func (t *transaction) setUp() step {
	// A backstop for a process that freezes or vanishes with the transaction open.
	idleLimit := min((t.store.pool.policy.HoldLimit + rollbackTimeout).Milliseconds(), math.MaxInt32)
	pairs := newArgs(32)
	if t.conn.tuned {
		for _, s := range tuning {
			pairs.text(s.name)
			pairs.nullable(nil) // the server's own value
		}
	}
	for _, s := range append([]setting{{"idle_in_transaction_session_timeout", strconv.FormatInt(idleLimit, 10)}}, t.session.locals()...) {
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

// Reclaim runs beside the function, so it touches only the socket and the pool.
func (t *transaction) Reclaim() {
	t.released = true
	_ = t.conn.Conn().Close()
	t.store.pool.orphans.add(t.id)
	t.conn.pooled.Hijack()
}

// Review goes by the reply too, since a statement that was prepared under a name shows no SQL to admit.
func (t *transaction) Review(err error) error {
	t.lastErr = cmp.Or(err, t.lastErr)
	switch lost := t.conn.IsClosed(); {
	case t.tag.String() == "COMMIT", lost && t.opaque, !lost && t.conn.TxStatus() == 'I':
		return errors.Join(driver.ErrTxEnded, err)
	case err != nil && (lost || codeOf(err) != "" || errors.Is(err, versa.ErrInvalid)): // the last from an admittedRewriter
		return classifyInTx(err, lost)
	}
	return nil // pgx refused the statement without sending it
}

// sendInside prepares nothing: a pooler that lost the statement would fail the whole transaction.
func (t *transaction) sendInside(ctx context.Context, build func() []step) error {
	// The call may have been for another namespace than the caller's own SQL is in.
	steps := t.enter(append(t.conn.encodingSteps(), build()...), t.namespace)
	return t.classifyOwn(exchange(ctx, t.conn.PgConn, nil, steps))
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
