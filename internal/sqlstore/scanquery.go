package sqlstore

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// A LIMIT bounds the rows that a query returns, not those that it passes over.
// So a scan also returns a random few of the unwanted rows, as milestones,
// usually without their values. They fill the LIMIT once the server has done about
// scanWork, counting each row as its value's bytes plus rowWork.
const (
	scanWork = 32 << 20
	rowWork  = 1 << 10
)

const valueSize = "COALESCE(OCTET_LENGTH(r.value), 0)"

// fixedColumns returns how many leading columns of the key are the same throughout r.
func fixedColumns(r *driver.Range) int {
	switch {
	case r.AllNamespaces:
		return 0
	case r.AllPartitions:
		return 1
	}
	return 3
}

func (t *Table) scanQuery(r *driver.Range) (string, error) {
	where, err := t.indexRange(r)
	if err != nil {
		return "", err
	}
	milestone := fmt.Sprintf(t.dialect.Random+" < %d * (%d + %s)", scanWork, r.Limit, rowWork, valueSize)
	where = append(where, "("+t.wanted(r, r.Where)+" OR "+milestone+")")
	value := fmt.Sprintf("CASE WHEN %s THEN CASE WHEN %s > %d THEN X'00' ELSE r.value END END", t.keepsValue(r), valueSize, max(1, driver.MaxScanBytes/r.Limit))
	key, direction := strings.Join(KeyColumnNames[fixedColumns(r):], ", "), ""
	if r.Descending {
		direction = " DESC"
	}
	return fmt.Sprintf("SELECT %s, format, version, irregular, updated_at, expires_at, purge_at, %s, %s FROM %s r%s WHERE %s ORDER BY %s%s LIMIT %d",
		key, valueSize, value, t.Quoted, t.dialect.ByPrimaryKey, and(where), key, direction, r.Limit), nil
}

// indexRange returns the part of r that is one stretch of the primary key.
func (t *Table) indexRange(r *driver.Range) (where []string, err error) {
	fixed := fixedColumns(r)
	for i, literal := range keyLiterals(driver.Key{Namespace: r.Namespace, Partition: r.Partition, Kind: r.Kind})[:fixed] {
		where = append(where, KeyColumnNames[i]+" = "+literal)
	}
	var last driver.Key
	if r.Token != "" {
		if last, err = sqlpolicy.ParseToken(*r); err != nil {
			return nil, err
		}
	}
	// One bound on each side, or a planner may start from the looser.
	switch {
	case r.Token == "" && r.AllPartitions:
		return where, nil
	case r.Token == "":
		return append(where, idBounds(r.From, r.To)...), nil
	case r.AllPartitions:
		return append(where, t.dialect.After(KeyColumnNames[fixed:], keyLiterals(last)[fixed:])), nil
	case r.Descending:
		return append(where, idBounds(r.From, last.ID)...), nil
	}
	return append(where, idBounds(last.ID+"\x01", r.To)...), nil
}

// keepsValue returns the test that tells a wanted row from a milestone, which the server evaluates
// anew for each row that it returns. Sending the values of a few milestones costs less than
// parsing every wanted value again for each of several conditions.
func (t *Table) keepsValue(r *driver.Range) string {
	if len(r.Where) > 1 {
		return t.wanted(r, nil)
	}
	return t.wanted(r, r.Where)
}

// wanted returns the test that rows within the index range must pass, with where in place of r.Where.
func (t *Table) wanted(r *driver.Range, where []driver.Condition) string {
	var tests []string
	if r.AllPartitions {
		tests = append(idBounds(r.From, r.To), "kind = "+strconv.Itoa(int(r.Kind)))
	}
	if r.LiveAt != 0 {
		tests = append(tests, fmt.Sprintf("r.value IS NOT NULL AND (expires_at = 0 OR expires_at > %d)", r.LiveAt))
	}
	if len(r.Where) > 0 {
		tests = append(tests, t.passes(where, r.Phrase))
	}
	return and(tests)
}

// passes returns the test of a value. Only CASE promises not to evaluate its other branches, which parse the value.
func (t *Table) passes(where []driver.Condition, phrase string) string {
	test := "CASE WHEN irregular = 1 THEN TRUE"
	if phrase != "" && t.dialect.MayHold != nil {
		test += " WHEN NOT (" + t.dialect.MayHold(phrase) + ") THEN FALSE"
	}
	conditions := make([]string, len(where))
	for i, c := range where {
		conditions[i] = "(" + t.dialect.Condition(c) + ")"
	}
	return test + fmt.Sprintf(" WHEN %s > %d THEN TRUE ELSE %s END", valueSize, driver.MaxParsedBytes, and(conditions))
}

func idBounds(from, to string) (bounds []string) {
	if from != "" {
		bounds = append(bounds, "id >= "+Bytes(from))
	}
	if to != "" {
		bounds = append(bounds, "id < "+Bytes(to))
	}
	return bounds
}

func and(tests []string) string {
	if len(tests) == 0 {
		return "TRUE"
	}
	return strings.Join(tests, " AND ")
}

func keyLiterals(key driver.Key) []string {
	return []string{Bytes(key.Namespace), Bytes(key.Partition), strconv.Itoa(int(key.Kind)), Bytes(key.ID)}
}
