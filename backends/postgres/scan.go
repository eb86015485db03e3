package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// One Scan examines at most so many rows and driver.MaxScanBytes of values,
// however few of them it wants, and then returns a token.
const (
	examinedRows         = 4096
	examinedRowsFiltered = 20_000
)

// afterEveryID sorts after the longest ID that there can be.
var afterEveryID = strings.Repeat(string(utf8.MaxRune), 81)

// The stretches of the index that a Scan walks. $1 to $4 are where it starts, and $5 to $7 the kind and IDs wanted.
const (
	isInRange       = "kind = $5::smallint AND id >= $6::text AND id < $7::text"
	withinPartition = inPartition + " AND id >= $4::text AND id < $7::text"
	withinNamespace = "namespace = $1::text AND (partition, kind, id) > ($2::text, $3::smallint, $4::text)"
	withinTable     = "(" + keyColumns + ") > ($1::text, $2::text, $3::smallint, $4::text)"
)

// scanSQL returns the rows wanted, and also the last one that it may examine,
// which says where to resume. OFFSET has each row tested once, and ORDER BY at
// every level lets rows stream from the index without a sort.
func scanSQL(stretch, order string) string {
	return fmt.Sprintf(`SELECT wanted, last, `+keyColumns+`,
		format, version, CASE WHEN wanted THEN value END, irregular, updated_at, expires_at, purge_at
	FROM (
		SELECT *, n = $9::bigint OR bytes >= %[3]d AS last, CASE
			WHEN NOT (`+isInRange+`) THEN false
			WHEN $8::bigint > 0 AND (value IS NULL OR expires_at BETWEEN 1 AND $8::bigint) THEN false
			WHEN irregular OR $11::jsonpath IS NULL THEN true
			WHEN `+lacksPhrase+` THEN false
			WHEN octet_length(value) > %[4]d THEN true
			ELSE `+matchesFilter+` END AS wanted
		FROM (
			SELECT `+keyColumns+`, `+stateColumns+`,
				row_number() OVER walk AS n, sum(coalesce(octet_length(value), 0)) OVER walk AS bytes
			FROM {table} WHERE %[1]s
			WINDOW walk AS (ORDER BY %[2]s ROWS UNBOUNDED PRECEDING)
			ORDER BY %[2]s LIMIT $9::bigint
		) walked
		WHERE bytes - coalesce(octet_length(value), 0) < %[3]d ORDER BY %[2]s OFFSET 0
	) examined
	WHERE wanted OR last ORDER BY %[2]s LIMIT $10::bigint`, stretch, order, driver.MaxScanBytes, driver.MaxParsedBytes)
}

// pageSQL returns the next $6 rows of a partition, with no value longer than $7.
func pageSQL(order string) string {
	return `SELECT octet_length(value) > $7::bigint, id, format, version, CASE WHEN octet_length(value) <= $7::bigint THEN value END,
		irregular, updated_at, expires_at, purge_at FROM {table}
		WHERE ` + inPartition + ` AND id >= $4::text AND id < $5::text ORDER BY ` + order + ` LIMIT $6::bigint`
}

// A walk is a Range with its token applied.
type walk struct {
	driver.Range
	start driver.Key // within a partition, its ID is the lowest wanted
	end   string     // the IDs wanted are below this
}

func (t *table) Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error) {
	w, err := newWalk(r)
	if err != nil {
		return nil, "", err
	}
	if !r.AllPartitions && len(r.Where) == 0 {
		if rows, next, err = t.page(ctx, w); rows != nil || err != nil {
			return rows, next, err
		}
	}
	return t.examine(ctx, w)
}

// page is the usual Scan, for which the server need keep no count. It returns
// nil where examine does better: at a large value, or among nothing but dead rows.
func (t *table) page(ctx context.Context, w walk) (rows []driver.Row, next string, err error) {
	a := newArgs(7)
	a.key(&w.start)
	a.text(w.end)
	a.int64(int64(w.Limit))
	a.int64(int64(driver.MaxScanBytes / w.Limit))
	var anyLarge bool
	read := step{statement: t.sql.pageUp, args: a.values, row: func(fields [][]byte) {
		row := decodeRow(fields[2:])
		row.Key, row.Key.ID = w.start, string(fields[1])
		rows, anyLarge = append(rows, row), anyLarge || isTrue(fields[0])
	}}
	if w.Descending {
		read.statement = t.sql.pageDown
	}
	err = t.send(ctx, func() []step {
		rows = make([]driver.Row, 0, min(w.Limit, 128))
		return append(t.enter(nil, w.Namespace), read)
	})
	switch {
	case err != nil || anyLarge:
		return nil, "", err
	case len(rows) < w.Limit:
		return rows, "", nil
	case w.LiveAt != 0 && !slices.ContainsFunc(rows, func(row driver.Row) bool { return row.Live(w.LiveAt) }):
		return nil, "", nil
	}
	return rows, sqlpolicy.Token(rows[len(rows)-1].Key), nil
}

// examine is any Scan.
func (t *table) examine(ctx context.Context, w walk) (rows []driver.Row, next string, err error) {
	scan := t.scanStep(w)
	var key driver.Key
	scan.row = func(fields [][]byte) {
		key = decodeKey(fields[2:6], key)
		if isTrue(fields[0]) {
			rows = append(rows, decodeRow(fields[6:]))
			rows[len(rows)-1].Key = key
		}
		if isTrue(fields[1]) || len(rows) == w.Limit {
			next = sqlpolicy.Token(key)
		}
	}
	err = t.send(ctx, func() []step {
		rows, next = make([]driver.Row, 0, min(w.Limit, 128)), ""
		if w.AllNamespaces {
			return append(t.enterAll(nil), scan)
		}
		return append(t.enter(nil, w.Namespace), scan)
	})
	if err != nil {
		return nil, "", err
	}
	return rows, next, nil
}

func (t *table) scanStep(w walk) step {
	statement := t.sql.scanUp
	switch {
	case w.AllNamespaces:
		statement = t.sql.scanAllNamespaces
	case w.AllPartitions:
		statement = t.sql.scanPartitions
	case w.Descending:
		statement = t.sql.scanDown
	}
	a := newArgs(13)
	a.key(&w.start)
	a.int16(int(w.Kind))
	a.text(w.From)
	a.text(w.end)
	a.int64(int64(w.LiveAt))
	if len(w.Where) > 0 {
		a.int64(examinedRowsFiltered)
	} else {
		a.int64(examinedRows)
	}
	a.int64(int64(w.Limit))
	a.filter(w.Where)
	a.text(w.Phrase)
	return step{statement: statement, args: a.values}
}

func newWalk(r driver.Range) (walk, error) {
	start, err := startOf(r)
	w := walk{Range: r, start: start, end: cmp.Or(r.To, afterEveryID)}
	switch {
	case r.AllPartitions:
	case r.Descending:
		w.start.ID, w.end = r.From, cmp.Or(start.ID, w.end)
	default:
		w.start.ID = max(r.From, start.ID+"\x01") // IDs hold no NUL, so this is the next there can be
	}
	return w, err
}

// decodeKey shares the strings that a key has in common with the one before.
func decodeKey(fields [][]byte, key driver.Key) driver.Key {
	if key.Namespace != string(fields[0]) {
		key.Namespace = string(fields[0])
	}
	if key.Partition != string(fields[1]) {
		key.Partition = string(fields[1])
	}
	key.Kind, key.ID = driver.Kind(integer(fields[2])), string(fields[3])
	return key
}

// startOf returns the key that r starts after. Within a partition it has no ID at first.
func startOf(r driver.Range) (driver.Key, error) {
	switch {
	case r.Token == "" && r.AllNamespaces:
		return driver.Key{}, nil
	case r.Token == "" && r.AllPartitions:
		return driver.Key{Namespace: r.Namespace}, nil
	case r.Token == "":
		return driver.Key{Namespace: r.Namespace, Partition: r.Partition, Kind: r.Kind}, nil
	}
	return sqlpolicy.ParseToken(r)
}
