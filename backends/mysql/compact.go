package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
)

// A small commit is one prepared INSERT … ON DUPLICATE KEY UPDATE, which costs the
// server less than half of what a transaction of several statements does.
//
// The sign of a row's format says what it is for:
//
//   - Positive: it is inserted, and its key must be free.
//   - Zero: it is a probe. If its key has a row, that must have the probe's version, unless
//     that is empty. Otherwise the probe is inserted, which locks the key.
//   - Negative: it follows the probe of its key, and overwrites what is there. It fails if that is
//     the probe itself and has a version, since then the expected row was missing.
//
// An INSERT cannot delete. But it can give a row another key, so a removal is paired with an
// unconditional swap, as when an entry moves in its index. A failure undoes the whole statement.
const (
	maxCompactRows = 8

	// An overwrite has its driver.TrailOp in trail_origin, or else this. Then the other two
	// columns of the trail, which such a row does not have, hold the partition and ID that it moves to.
	moveAction = 3
	isMove     = "VALUES(trail_origin) = X'03'"

	rowHolds = "CASE SIGN(VALUES(format)) WHEN 0 THEN VALUES(version) IN (X'', version) WHEN -1 THEN format > 0 OR version = X'' ELSE FALSE END"
)

// errCompactFailed reports that a compact commit had no effect, although its conditions may hold.
var errCompactFailed = errors.New("a row could not move, since its new key is taken")

// insertStatements returns a plain INSERT for each number of rows from 1 on.
func insertStatements(table *sqlstore.Table) []string {
	statements := make([]string, maxCompactRows)
	for i := range statements {
		statements[i] = "INSERT INTO " + table.Quoted + " (" + sqlstore.Columns + ") VALUES " + sqlstore.RowParameters + strings.Repeat(", "+sqlstore.RowParameters, i)
	}
	return statements
}

// compactStatements returns the statement for each number of rows from 1 on.
func compactStatements(table *sqlstore.Table) []string {
	suffix := " ON DUPLICATE KEY UPDATE format = IF(VALUES(format) = 0, format, -VALUES(format)) * " + oneOrFail(rowHolds)
	for column := range strings.FieldsSeq("version irregular updated_at expires_at purge_at value") {
		suffix += ", " + column + " = IF(VALUES(format) = 0, " + column + ", VALUES(" + column + "))"
	}
	suffix += ", trail_old = CASE VALUES(trail_origin) WHEN X'00' THEN VALUES(trail_old) WHEN X'02' THEN trail_current ELSE trail_old END" +
		", trail_current = CASE VALUES(trail_origin) WHEN X'01' THEN CONCAT(trail_current, VALUES(trail_current))" +
		" WHEN X'00' THEN VALUES(trail_current) WHEN X'02' THEN VALUES(trail_current) ELSE trail_current END" +
		", `partition` = IF(" + isMove + ", VALUES(trail_old), `partition`), id = IF(" + isMove + ", VALUES(trail_current), id)"
	statements := insertStatements(table)
	for i := range statements {
		statements[i] += suffix
	}
	return statements
}

// compactRows returns the rows of the statement that applies swaps, or nil if they do not fit one.
func compactRows(swaps []driver.Swap) (rows []driver.Row) {
	if len(swaps) == 1 || len(swaps) > maxCompactRows {
		return nil
	}
	var removals, upserts []*driver.Swap
	rows = make([]driver.Row, 0, 2*len(swaps))
	for _, s := range inLockOrder(swaps) {
		switch {
		case s.Check:
			return nil
		case s.Remove:
			removals = append(removals, s)
		case s.Unconditional:
			upserts = append(upserts, s)
		case s.Expect == "":
			rows = append(rows, s.Row)
		default:
			rows = appendOverwrite(rows, s, s.Row, byte(s.Trail))
		}
	}
	for _, to := range upserts {
		from := to
		if len(removals) > 0 && removals[0].Row.Key.Kind == to.Row.Key.Kind {
			from, removals = removals[0], removals[1:]
		}
		moved := to.Row
		moved.Trail = driver.Trail{Old: []byte(to.Row.Key.Partition), Current: []byte(to.Row.Key.ID)}
		rows = appendOverwrite(rows, from, moved, moveAction)
	}
	if len(removals) > 0 || len(rows) > maxCompactRows {
		return nil
	}
	return rows
}

// inLockOrder returns the order for both forms of the statement. It agrees with a transaction's locking read.
func inLockOrder(swaps []driver.Swap) []*driver.Swap {
	ordered := make([]*driver.Swap, len(swaps))
	for i := range swaps {
		ordered[i] = &swaps[i]
	}
	slices.SortFunc(ordered, sqlpolicy.LockOrder)
	return ordered
}

// appendOverwrite appends the probe for a swap's key and condition, and then the row that overwrites that key.
func appendOverwrite(rows []driver.Row, at *driver.Swap, row driver.Row, action byte) []driver.Row {
	probe := driver.Row{Key: at.Row.Key, Version: at.Expect}
	row.Key, row.Format, row.Trail.Origin = probe.Key, -row.Format, []byte{action}
	return append(rows, probe, row)
}

// writeCompact applies swaps, of which compactRows has made rows.
func (s *store) writeCompact(ctx context.Context, q sqlstore.Querier, swaps []driver.Swap, rows []driver.Row) error {
	// Where nothing is expected, as of a new record, the unconditional rows are hardly ever there either. A plain INSERT then saves an eighth.
	if allInserts(swaps) && !s.takenKeys.Lately() {
		if err := s.execRows(ctx, q, s.inserts, rowsOf(inLockOrder(swaps))); !is(err, codeDuplicate) {
			return err
		}
		s.takenKeys.Note()
	}
	switch err := s.execRows(ctx, q, s.compact, rows); {
	case is(err, codeOverflow):
		return sqlstore.ErrRefused
	case is(err, codeDuplicate):
		return errCompactFailed
	default:
		return err
	}
}

func rowsOf(swaps []*driver.Swap) []driver.Row {
	rows := make([]driver.Row, len(swaps))
	for i, s := range swaps {
		rows[i] = s.Row
	}
	return rows
}

// execRows runs the one of statements that takes so many rows.
func (s *store) execRows(ctx context.Context, q sqlstore.Querier, statements []string, rows []driver.Row) error {
	args := make([]any, 0, 14*len(rows))
	for i := range rows {
		args = s.table.RowArgs(sqlstore.KeyArgs(args, rows[i].Key), &rows[i])
	}
	_, err := q.ExecContext(ctx, statements[len(rows)-1], args...)
	return err
}
