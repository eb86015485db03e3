// Package filter is the one evaluator of a query's filters, and decides which
// part of them a backend may push down.
package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/versa-store/versa/driver"
)

const (
	maxList = 10_000
	// missing is "exists" with the operand false, which no backend sees.
	missing driver.Operator = "missing"
)

// A Test is one compiled filter.
type Test struct {
	path     Path
	operator driver.Operator // "=" is an In of one
	operands []scalar        // sorted
}

// Compile checks a filter and prepares it for use.
func Compile(field, operator string, operand any) (Test, error) {
	path, err := ParsePath(field)
	if err != nil {
		return Test{}, err
	}
	t := Test{path: path, operator: driver.Operator(operator)}
	switch t.operator {
	case driver.Exists:
		err = t.setPresence(operand)
	case driver.In:
		t.operands, err = operandsOf(operand)
		slices.SortFunc(t.operands, scalar.compare)
	case "=":
		t.operator = driver.In
		err = t.setOperand(operand)
	case driver.NotEqual, driver.Contains:
		err = t.setOperand(operand)
	case driver.Less, driver.LessOrEqual, driver.Greater, driver.GreaterOrEqual:
		if err = t.setOperand(operand); err == nil && t.operands[0].Type < driver.Number {
			err = fmt.Errorf("%q takes a number, a string or a time.Time", operator)
		}
	default:
		err = fmt.Errorf("unknown operator %.20q; use =, !=, <, <=, >, >=, in, contains or exists", operator)
	}
	return t, err
}

func (t *Test) setOperand(operand any) error {
	s, err := operandOf(operand)
	t.operands = []scalar{s}
	return err
}

func (t *Test) setPresence(operand any) error {
	present, isBool := operand.(bool)
	if !isBool && operand != nil {
		return errors.New(`"exists" takes true, false or nil`)
	}
	if isBool && !present {
		t.operator = missing
	}
	return nil
}

// String is the same for two Tests made from the same filter, in any process.
func (t Test) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%q %s", []string(t.path), t.operator)
	for _, operand := range t.operands {
		fmt.Fprintf(&b, " %d%q", operand.Type, operand.Text)
	}
	return b.String()
}

// Match reports whether a JSON value passes all of tests.
func Match(tests []Test, value []byte) bool {
	if len(tests) == 0 {
		return true
	}
	document := gjson.ParseBytes(value)
	for i := range tests {
		if field, _ := tests[i].path.Find(document); !tests[i].passes(field) {
			return false
		}
	}
	return true
}

func (t *Test) passes(field gjson.Result) bool {
	switch {
	case !field.Exists():
		return t.operator == missing
	case t.operator == driver.Exists, t.operator == missing:
		return t.operator == driver.Exists
	case t.isNotNull():
		return field.Type != gjson.Null
	case t.operator == driver.In:
		return t.isOperand(field)
	case t.operator == driver.Contains:
		return field.IsArray() && slices.ContainsFunc(field.Array(), t.isOperand)
	}
	return t.compares(field)
}

// isNotNull reports "!= nil", the one comparison that fields of other types than its operand's pass.
func (t *Test) isNotNull() bool {
	return t.operator == driver.NotEqual && t.operands[0].Type == driver.Null
}

func (t *Test) isOperand(field gjson.Result) bool {
	s, ok := scalarOf(field)
	if !ok || len(t.operands) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(t.operands, s, scalar.compare)
	if !found && t.operands[len(t.operands)-1].Type == instant {
		if s, ok = s.asInstant(); ok {
			_, found = slices.BinarySearchFunc(t.operands, s, scalar.compare)
		}
	}
	return found
}

func (t *Test) compares(field gjson.Result) bool {
	operand := t.operands[0]
	s, ok := scalarOf(field)
	if ok && operand.Type == instant {
		s, ok = s.asInstant()
	}
	if !ok || s.Type != operand.Type {
		return false
	}
	switch order := s.compare(operand); t.operator {
	case driver.Less:
		return order < 0
	case driver.LessOrEqual:
		return order <= 0
	case driver.Greater:
		return order > 0
	case driver.GreaterOrEqual:
		return order >= 0
	default:
		return order != 0
	}
}
