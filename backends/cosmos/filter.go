package cosmos

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/versa-store/versa/driver"
)

// filter narrows q to the documents that may pass all conditions. One in base64 always may.
func (q *query) filter(conditions []driver.Condition) {
	var tests []string
	for _, c := range conditions {
		tests = append(tests, q.test(c))
	}
	if tests != nil {
		q.where("(c.opaque = true OR (" + strings.Join(tests, " AND ") + "))")
	}
}

func fieldOf(path []string) string {
	field := "c.data"
	for _, name := range path {
		quoted, _ := json.Marshal(name) // a string always encodes
		field += "[" + string(quoted) + "]"
	}
	return field
}

func (q *query) test(c driver.Condition) string {
	field := fieldOf(c.Path)
	switch c.Operator {
	case driver.Exists:
		return "IS_DEFINED(" + field + ")"
	case driver.Contains:
		return "ARRAY_CONTAINS(" + field + ", " + q.operand(c.Operands[0]) + ")"
	case driver.In:
		placeholders := make([]string, len(c.Operands))
		for i, operand := range c.Operands {
			placeholders[i] = q.operand(operand)
		}
		return in(field, placeholders)
	}
	return q.comparison(field, c.Operator, c.Operands[0])
}

// operand returns the placeholder for an operand; for a number, that of its nearest double.
func (q *query) operand(operand driver.Operand) string {
	switch operand.Type {
	case driver.String:
		return q.param(operand.Text)
	case driver.Number:
		double, _ := nearestDouble(operand.Text)
		return q.param(double)
	}
	return q.param(json.RawMessage(operand.Text))
}

func (q *query) comparison(field string, operator driver.Operator, operand driver.Operand) string {
	if operand.Type == driver.Number {
		// Rounding keeps the order of numbers, but may make two of them equal.
		if _, exact := nearestDouble(operand.Text); !exact && operator == driver.NotEqual {
			return "IS_NUMBER(" + field + ")"
		} else if !exact {
			operator = orEqual(operator)
		}
	}
	// Cosmos does not say how it orders characters beyond ASCII, so only what precedes the first can count.
	if end := strings.IndexFunc(operand.Text, func(r rune) bool { return r > unicode.MaxASCII }); end >= 0 && operator != driver.NotEqual {
		return fmt.Sprintf("(%[1]s %[2]s %[3]s OR STARTSWITH(%[1]s, %[3]s))", field, operator, q.param(operand.Text[:end]))
	}
	return field + " " + string(operator) + " " + q.operand(operand)
}

func orEqual(operator driver.Operator) driver.Operator {
	if operator == driver.Less || operator == driver.LessOrEqual {
		return driver.LessOrEqual
	}
	return driver.GreaterOrEqual
}
