package mysql

import (
	"slices"
	"strconv"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
)

// A field is the SQL for one member of a value. Everything is compared as
// bytes or as a double, never as JSON, on which the two servers disagree. MySQL
// gives a field in its own spelling, and MariaDB as it was written.
type field string

func condition(c driver.Condition) string {
	if slices.ContainsFunc(c.Path, func(name string) bool { return name[0] == '-' }) {
		return "TRUE" // MariaDB finds no such member, even in quotation marks
	}
	f := field("JSON_EXTRACT(CONVERT(r.value USING utf8mb4), " + utf8Literal(sqlstore.Path(c.Path)) + ")")
	switch c.Operator {
	case driver.Exists:
		return string(f) + " IS NOT NULL"
	case driver.Contains:
		return f.contains(c.Operands[0])
	}
	return sqlstore.AnyType(numbersAndText(c.Operands), func(t driver.Type, operands []driver.Operand) string {
		if t == driver.Number {
			return f.number().Test(c.Operator, operands)
		}
		return sqlstore.Compare(f.text(), c.Operator, operands, sqlstore.Bytes) + " OR " + f.holds(`\u`)
	})
}

// numbersAndText makes strings of null, true and false. All are compared as text, and so can share one parse of the value.
func numbersAndText(operands []driver.Operand) []driver.Operand {
	operands = slices.Clone(operands)
	for i := range operands {
		if operands[i].Type != driver.Number {
			operands[i].Type = driver.String
		}
	}
	return operands
}

func utf8Literal(s string) string { return "_utf8mb4 " + sqlstore.Bytes(s) }

// json is the field's JSON text, and text the same with a string decoded.
// MariaDB may decode a \u escape wrongly, so a field that has one passes.
func (f field) json() string { return "CAST(" + string(f) + " AS BINARY)" }
func (f field) text() string { return "CAST(JSON_UNQUOTE(" + string(f) + ") AS BINARY)" }

// holds tests for an escape, first in the whole value, which spares parsing that again.
func (f field) holds(escape string) string {
	return occurs("r.value", escape) + " AND " + occurs(f.json(), escape)
}

func mayHold(phrase string) string {
	return occurs("r.value", phrase) + " OR " + occurs("r.value", `\u`)
}

func occurs(haystack, needle string) string {
	return "INSTR(" + haystack + ", " + sqlstore.Bytes(needle) + ") > 0"
}

func (f field) number() sqlstore.Number {
	return sqlstore.Number{
		Approximately: "(" + f.json() + " + 0e0)",
		// MySQL spells a double with a point or an exponent, even where it has rounded to a whole number.
		IsNot: func(integer string) string { return f.json() + " <> " + sqlstore.Bytes(integer) },
	}
}

func (f field) contains(operand driver.Operand) string {
	switch operand.Type {
	case driver.String:
		return occurs(f.json(), `"`+operand.Text+`"`) + " OR " + f.holds(`\`)
	case driver.Number:
		return f.containsNumber(operand)
	}
	return occurs(f.json(), operand.Text)
}

// containsNumber decides only for arrays of plain integers, which neither server rounds.
func (f field) containsNumber(operand driver.Operand) string {
	integer, ok := sqlstore.Integer(operand)
	if !ok {
		return string(f) + " IS NOT NULL"
	}
	return "JSON_CONTAINS(" + string(f) + ", " + utf8Literal(strconv.FormatInt(integer, 10)) + ")" +
		" OR CONVERT(" + string(f) + " USING utf8mb4) REGEXP " + utf8Literal("[0-9][.eE]")
}
