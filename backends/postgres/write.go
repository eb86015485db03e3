package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/versa-store/versa/driver"
)

// A swap's action is its driver.TrailOp (0 sets, 1 appends, 2 rotates), or else one of these.
const (
	checkAction  = 3
	upsertAction = 4 // it is unconditional
)

const (
	insertInto = "INSERT INTO {table} (" + keyColumns + ", " + rowColumns + ")"

	rowParameters = `$1::text, $2::text, $3::smallint, $4::text, $5::smallint, $6::text, $7::text,
		$8::boolean, $9::bigint, $10::bigint, $11::bigint, $12::bytea, $13::bytea, $14::bytea`

	insertOneSQL = insertInto + " VALUES (" + rowParameters + ") ON CONFLICT (" + keyColumns + ") DO NOTHING"

	// overwrite finds a row even if that is newer than the statement's snapshot.
	overwrite = " ON CONFLICT (" + keyColumns + ") DO UPDATE SET (" + rowColumns + `) = (
		excluded.format, excluded.version, excluded.value, excluded.irregular, excluded.updated_at,
		excluded.expires_at, excluded.purge_at, excluded.trail_old, excluded.trail_current, excluded.trail_origin)`

	updateOneSQL = `UPDATE {table} SET format = $5::smallint, version = $6::text, value = $7::text, irregular = $8::boolean,
		updated_at = $9::bigint, expires_at = $10::bigint, purge_at = $11::bigint,
		trail_old = CASE $15::smallint WHEN 0 THEN $12::bytea WHEN 1 THEN trail_old ELSE trail_current END,
		trail_current = CASE $15::smallint WHEN 1 THEN trail_current || $13::bytea ELSE $13::bytea END
		WHERE ` + hasKey + ` AND version = $14::text`

	// updateOrShowSQL returns nothing if it applies its swap, and otherwise the row that it saw, or nulls.
	updateOrShowSQL = "WITH done AS (" + updateOneSQL + " RETURNING 1) SELECT " + readColumns +
		" FROM (SELECT) one LEFT JOIN {table} ON " + hasKey + " WHERE NOT EXISTS (TABLE done)"

	inputSwaps = `input AS (SELECT ` + inputKeys + `,
		unnest($5::smallint[]) AS format, unnest($6::text[]) AS version, unnest($7::text[]) AS value,
		unnest($8::boolean[]) AS irregular, unnest($9::bigint[]) AS updated_at, unnest($10::bigint[]) AS expires_at,
		unnest($11::bigint[]) AS purge_at, unnest($12::bytea[]) AS trail_old, unnest($13::bytea[]) AS trail_current,
		unnest($14::bytea[]) AS trail_origin, unnest($15::text[]) AS expect, unnest($16::smallint[]) AS action)`

	insertInput = insertInto + " SELECT " + keyColumns + ", " + rowColumns + " FROM "

	updateFromInput = `UPDATE {table} t SET format = i.format, version = i.version, value = i.value, irregular = i.irregular,
		updated_at = i.updated_at, expires_at = i.expires_at, purge_at = i.purge_at,
		trail_old = CASE i.action WHEN 0 THEN i.trail_old WHEN 1 THEN t.trail_old ELSE t.trail_current END,
		trail_current = CASE i.action WHEN 1 THEN t.trail_current || i.trail_current ELSE i.trail_current END
		FROM `

	lockExpected = "SELECT ctid FROM {table} WHERE " + hasInputKey + " AND version = i.expect FOR NO KEY UPDATE"

	// The two statements of WriteEach return the swaps that they did not apply, each with the row that they saw.
	selectFrom = " SELECT " + inputColumns + " FROM (SELECT *{enter} FROM input WHERE "
	notDone    = " NOT IN (TABLE done)) i LEFT JOIN " + rowOfInput + " ON true"

	insertEachSQL = "WITH " + inputSwaps + ", done AS (" + insertInput + eachSwap + " ON CONFLICT (" + keyColumns + ") DO NOTHING RETURNING " + keyColumns + ")" +
		selectFrom + "(" + keyColumns + ")" + notDone

	updateEachSQL = "WITH " + inputSwaps + ", done AS (" + updateFromInput + eachSwap + ", LATERAL (" + lockExpected + ` SKIP LOCKED) held
		WHERE t.ctid = held.ctid AND t.version = i.expect RETURNING i.n)` +
		selectFrom + "n" + notDone

	// commitSQL locks the rows that it expects, in the order given, and writes
	// only if every condition holds. It inserts every row that it did not update. So if
	// another writer has changed a key since the statement's snapshot, the result is a unique
	// violation. That rolls everything back, and a second run sees the change.
	commitSQL = commitClauses + " SELECT FROM verdict WHERE met"

	commitClauses = "WITH " + inputSwaps + `,
		found AS (SELECT *, CASE WHEN action = 4 THEN NULL WHEN expect = '' THEN (SELECT ctid FROM {table} WHERE ` + hasInputKey + `)
			ELSE (` + lockExpected + `) END AS place FROM input i),
		verdict AS (SELECT bool_and((place IS NULL) = (expect = '')) AS met FROM found),
		updated AS (` + updateFromInput + `found i
			WHERE (TABLE verdict) AND i.action < 3 AND t.ctid = i.place AND t.version = i.expect RETURNING i.n),
		inserted AS (` + insertInput + `found WHERE (TABLE verdict) AND action < 3 AND n NOT IN (TABLE updated) RETURNING 1)`

	// commitUpsertSQL also takes unconditional swaps. It counts the inserts only so that those lock their rows first.
	commitUpsertSQL = commitClauses + ", upserted AS (" + insertInput +
		"found WHERE (TABLE verdict) AND action = 4 AND (SELECT count(*) FROM inserted) >= 0" + overwrite + ") SELECT FROM verdict WHERE met"

	// A removal is first written like any other swap, as a row with an empty version. That locks its key
	// in order, even where there was no row. removeSQL then deletes those rows in the same transaction,
	// and finds none after a refusal. A DELETE alone would miss a row that was inserted while it waited.
	removeSQL = `DELETE FROM {table} WHERE ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM {table} WHERE ` + hasInputKey + ` AND version = '') FROM (SELECT ` + inputKeys + `) i))`
	removeOneSQL = "DELETE FROM {table} WHERE " + hasKey + " AND version = ''"

	// In sweepSQL, adding 0 keeps the second test of purge_at from walking the whole backlog in its index.
	sweepSQL = `DELETE FROM {table} WHERE purge_at + 0 BETWEEN 1 AND $1::bigint AND ctid = ANY (ARRAY(
		SELECT ctid FROM {table} WHERE purge_at > 0 AND purge_at <= $1::bigint
		ORDER BY purge_at LIMIT $2::bigint FOR UPDATE SKIP LOCKED))`
)

// row adds the key and [rowColumns], except for the trail's origin.
func (a *args) row(row *driver.Row) {
	a.key(&row.Key)
	a.int16(row.Format)
	a.text(row.Version)
	a.nullable(row.Value)
	a.bool(row.Irregular)
	a.int64(int64(row.UpdatedAt))
	a.int64(int64(row.ExpiresAt))
	a.int64(int64(row.PurgeAt))
	a.bytes(row.Trail.Old)
	a.bytes(row.Trail.Current)
}

// swap adds one row of [inputSwaps].
func (a *args) swap(s *driver.Swap) {
	a.row(&s.Row)
	a.bytes(s.Row.Trail.Origin)
	a.text(s.Expect)
	switch {
	case s.Check:
		a.int16(checkAction)
	case s.Unconditional:
		a.int16(upsertAction)
	default:
		a.int16(int(s.Trail))
	}
}

func swapArrays(swaps []driver.Swap, chosen []int) [][]byte {
	return arraysOf(swaps, chosen, swapTypes, (*args).swap)
}

// keyOrder returns the order in which to lock the swaps' rows.
func keyOrder(swaps []driver.Swap) []int {
	order := positions(len(swaps))
	slices.SortFunc(order, func(i, j int) int { return swaps[i].Row.Key.Compare(swaps[j].Row.Key) })
	return order
}

func (t *table) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	return t.write(ctx, swaps, nil)
}

func (s *store) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if len(swaps) == 1 && swaps[0].Plain() && swaps[0].Expect != "" && s.keepsPlans() {
		return s.updateOrShow(ctx, &swaps[0])
	}
	if fitsChain(swaps) {
		return s.writeChain(ctx, swaps)
	}
	return s.write(ctx, swaps, s.bulkSteps(swaps))
}

// updateOrShow returns the row with a refusal, unless another writer changed that after the statement's
// snapshot. Its statement costs little more to run than updateOneSQL, but much more to plan.
func (s *store) updateOrShow(ctx context.Context, swap *driver.Swap) ([]driver.Result, error) {
	results := make([]driver.Result, 1)
	write := step{statement: s.sql.updateOrShow, args: swapArgs(swap), row: func(fields [][]byte) {
		results[0] = driver.Result{Outcome: driver.Refused, Current: missed(swap, decodeRow(fields)).Current}
	}}
	err := s.send(ctx, func() []step {
		results[0] = driver.Result{Outcome: driver.Applied}
		return append(s.enter(nil, swap.Row.Key.Namespace), write)
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (s *store) WriteGroup(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if s.rls && spansNamespaces(swaps) {
		return driver.Results(len(swaps), driver.Busy), nil // a commit has one scope
	}
	results, err := s.write(ctx, swaps, s.bulkSteps(swaps), step{statement: waitBriefly})
	if codeOf(err) == lockNotAvailable {
		return driver.Results(len(swaps), driver.Busy), nil
	}
	return results, err
}

// write tries a shortcut first, if there is one. That may fail with an error, and so must not be used in a caller's transaction.
func (t *table) write(ctx context.Context, swaps []driver.Swap, shortcut []step, first ...step) ([]driver.Result, error) {
	var affected int64
	err := t.send(ctx, func() []step {
		writes := shortcut
		if shortcut = nil; writes == nil {
			writes = t.remove([]step{t.writeStep(swaps)}, swaps)
		}
		writes[0].affected = &affected
		return append(t.enterFor(first, swaps), writes...)
	})
	switch {
	case err != nil:
		return nil, err
	case affected == 0:
		return driver.Results(len(swaps), driver.Refused), nil
	}
	return driver.Results(len(swaps), driver.Applied), nil
}

// writeStep returns a step that counts one row if it applies the swaps, and none if not.
func (t *table) writeStep(swaps []driver.Swap) step {
	switch s := &swaps[0]; {
	case slices.ContainsFunc(swaps, func(s driver.Swap) bool { return s.Unconditional }):
		return step{statement: t.sql.commitUpsert, args: swapArrays(swaps, keyOrder(swaps))}
	case len(swaps) > 1 || s.Check:
		return step{statement: t.sql.commit, args: swapArrays(swaps, keyOrder(swaps))}
	case s.Expect == "":
		return step{statement: t.sql.insertOne, args: swapArgs(s)}
	default:
		return step{statement: t.sql.updateOne, args: swapArgs(s)}
	}
}

// swapArgs returns the parameters of updateOneSQL if the swap expects a row, and otherwise of insertOneSQL.
func swapArgs(s *driver.Swap) [][]byte {
	a := newArgs(len(swapTypes))
	if a.row(&s.Row); s.Expect == "" {
		a.bytes(s.Row.Trail.Origin)
	} else {
		a.text(s.Expect)
		a.int16(int(s.Trail))
	}
	return a.values
}

// remove appends the step, if one is needed, that completes the swaps' removals.
func (t *table) remove(steps []step, swaps []driver.Swap) []step {
	var removals []int
	for i := range swaps {
		if swaps[i].Remove {
			removals = append(removals, i)
		}
	}
	switch len(removals) {
	case 0:
		return steps
	case 1:
		a := newArgs(len(keyTypes))
		a.key(&swaps[removals[0]].Row.Key)
		return append(steps, step{statement: t.sql.removeOne, args: a.values})
	}
	keys := arraysOf(swaps, removals, keyTypes, func(a *args, s *driver.Swap) { a.key(&s.Row.Key) })
	return append(steps, step{statement: t.sql.remove, args: keys})
}

func (s *store) WriteEach(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if !s.rls || !spansNamespaces(swaps) {
		return s.writeEach(ctx, swaps)
	}
	if !s.hasTrigger.Load() {
		results, err := s.writeEach(ctx, swaps, step{statement: s.sql.noTrigger})
		if !isTriggerFound(err) {
			return results, err
		}
		s.hasTrigger.Store(true)
	}
	return driver.Results(len(swaps), driver.Busy), nil
}

// writeEach first tries its inserts as insertAllSQL, which saves the server a third of its time, unless a key has been taken lately.
// The checks are sent both before and after the writes.
func (s *store) writeEach(ctx context.Context, swaps []driver.Swap, checks ...step) ([]driver.Result, error) {
	var results []driver.Result
	err := s.send(ctx, func() []step {
		insert := s.sql.insertEach
		if results == nil && !s.takenInBatch.Lately() {
			insert = s.sql.insertAll
		}
		results = driver.Results(len(swaps), driver.Applied)
		return slices.Concat(checks, s.writeEachSteps(insert, swaps, results), checks)
	})
	for i := range results {
		if swaps[i].Expect == "" && results[i].Outcome != driver.Applied {
			s.takenInBatch.Note()
			break
		}
	}
	switch {
	case codeOf(err) == lockNotAvailable:
		return driver.Results(len(swaps), driver.Busy), nil
	case err != nil:
		return nil, err
	}
	return results, nil
}

// writeEachSteps returns steps that change the result of each swap that is not applied.
// An update skips a locked row. An insert cannot, so it waits briefly. The inserts go
// first, so that no update holds a lock during that wait.
func (t *table) writeEachSteps(insert *statement, swaps []driver.Swap, results []driver.Result) (steps []step) {
	add := func(statement *statement, chosen []int) {
		steps = append(steps, step{
			statement: statement, args: swapArrays(swaps, chosen),
			row: func(fields [][]byte) {
				i := chosen[integer(fields[0])-1]
				results[i] = missed(&swaps[i], decodeRow(fields[1:]))
			},
		})
	}
	inserts, updates := split(keyOrder(swaps), func(i int) bool { return swaps[i].Expect == "" })
	if len(inserts) > 0 {
		steps = append(steps, step{statement: waitBriefly})
		add(insert, inserts)
	}
	if len(updates) > 0 {
		add(t.sql.updateEach, updates)
	}
	return steps
}

// missed returns the result of a swap that was not applied. If the row that the statement
// saw met the condition, then the swap was skipped because another writer had locked that row.
func missed(s *driver.Swap, seen driver.Row) driver.Result {
	if seen.Version == s.Expect {
		return driver.Result{Outcome: driver.Busy}
	}
	return driver.Result{Outcome: driver.Refused, Current: &seen}
}

func (s *store) Sweep(ctx context.Context, now time.Time, limit int) (int, error) {
	a := newArgs(2)
	a.int64(int64(driver.MicrosOf(now)))
	a.int64(int64(limit))
	var removed int64
	err := s.send(ctx, func() []step {
		return append(s.enterAll(nil), step{statement: s.sql.sweep, args: a.values, affected: &removed})
	})
	if err != nil {
		return 0, err
	}
	return int(removed), nil
}
