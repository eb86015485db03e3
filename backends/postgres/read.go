package postgres

import (
	"context"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlscan"
)

const (
	keyColumns   = "namespace, partition, kind, id"
	stateColumns = "format, version, value, irregular, updated_at, expires_at, purge_at"
	trailColumns = "trail_old, trail_current, trail_origin"
	rowColumns   = stateColumns + ", " + trailColumns
	readColumns  = rowColumns + ", " + hasStandby

	inPartition = "namespace = $1::text AND partition = $2::text AND kind = $3::smallint"
	hasKey      = inPartition + " AND id = $4::text"

	// inputKeys makes rows of arrays, numbered from 1. hasInputKey compares with one of them, named i.
	inputKeys = `generate_subscripts($1::text[], 1) AS n, unnest($1::text[]) AS namespace,
		unnest($2::text[]) AS partition, unnest($3::smallint[]) AS kind, unnest($4::text[]) AS id`
	hasInputKey = "namespace = i.namespace AND partition = i.partition AND kind = i.kind AND id = i.id"

	// eachKey and eachSwap are such rows, each in the scope of its own namespace. See [enterRow].
	eachKey  = "(SELECT *{enter} FROM (SELECT " + inputKeys + ") input) i"
	eachSwap = "(SELECT *{enter} FROM input) i"

	// rowOfInput looks up each key by itself. OFFSET keeps the planner from turning that into a join.
	rowOfInput = "LATERAL (SELECT " + rowColumns + " FROM {table} WHERE " + hasInputKey + " OFFSET 0) r"

	// inputColumns are the key's number and [readColumns]. The subquery is evaluated once for all keys.
	inputColumns = "i.n, r.*, (SELECT " + hasStandby + ")"

	readOneSQL  = "SELECT " + readColumns + " FROM {table} WHERE " + hasKey
	readManySQL = "SELECT " + inputColumns + " FROM " + eachKey + ", " + rowOfInput
)

func (t *table) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	rows := make([]driver.Row, len(keys))
	err := t.send(ctx, func() []step {
		clear(rows)
		if len(keys) == 1 {
			return t.readOne(&keys[0], &rows[0])
		}
		return t.readMany(keys, rows)
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (t *table) readOne(key *driver.Key, row *driver.Row) []step {
	a := newArgs(len(keyTypes) + 1)
	a.key(key)
	read := step{statement: t.sql.readOne, row: func(fields [][]byte) { *row = decodeRow(fields) }}
	if key.Kind == driver.Entry {
		a.int64(int64(sqlscan.OwnerBytes(1)))
		read = step{statement: t.sql.readEntry, row: func(fields [][]byte) { *row = decodeEntry(fields, key.Namespace) }}
	}
	read.args = a.values
	return append(t.enter(nil, key.Namespace), read)
}

func (t *table) readMany(keys []driver.Key, rows []driver.Row) (steps []step) {
	entries, others := split(positions(len(keys)), func(i int) bool { return keys[i].Kind == driver.Entry })
	if len(others) > 0 {
		steps = append(steps, step{
			statement: t.sql.readMany, args: arraysOf(keys, others, keyTypes, (*args).key),
			row: func(fields [][]byte) { rows[others[integer(fields[0])-1]] = decodeRow(fields[1:]) },
		})
	}
	if len(entries) > 0 {
		a := args{values: arraysOf(keys, entries, keyTypes, (*args).key)}
		a.int64(int64(sqlscan.OwnerBytes(len(keys))))
		steps = append(steps, step{statement: t.sql.readEntries, args: a.values, row: func(fields [][]byte) {
			i := entries[integer(fields[0])-1]
			rows[i] = decodeEntry(fields[1:], keys[i].Namespace)
		}})
	}
	return steps
}

// split returns the positions that pass a test and those that fail it, both in order. It overwrites its argument.
func split(positions []int, test func(int) bool) (passed, failed []int) {
	failed = positions[:0]
	for _, i := range positions {
		if test(i) {
			passed = append(passed, i)
		} else {
			failed = append(failed, i)
		}
	}
	return passed, failed
}

// positions returns 0 to n-1.
func positions(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
