package sqlstore

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/versa-store/versa/driver"
)

// The servers read a JSON number as the double nearest to it, give or take a
// few last places. So bounds are widened by tolerance, which is some hundreds.
const tolerance = 1e-13

const (
	// maxRounded is the size below which that error is well under the half that rounding absorbs.
	maxRounded = 1e12
	// maxScale keeps the product with any regular number within the range of a double.
	maxScale = 1e6
)

// Path returns the JSON path to a field. A [driver.Condition]'s names need no escapes.
func Path(names []string) string { return `$."` + strings.Join(names, `"."`) + `"` }

// A Number is SQL about a field, which need only be right where that is a number.
type Number struct {
	Approximately string // its value as a double
	// IsNot is false only where the field is certainly the given integer.
	IsNot func(integer string) string
}

// Test returns SQL that is true where the field passes a comparison with numbers, or nearly so.
// For most values it evaluates the field once, since a server may parse the whole value each time.
func (n Number) Test(operator driver.Operator, operands []driver.Operand) string {
	if operator == driver.In {
		return n.in(operands)
	}
	integer, isInteger := Integer(operands[0])
	low, high := bounds(operands[0])
	switch {
	case operator == driver.Less && isInteger:
		return n.beyond(integer, -1)
	case operator == driver.Greater && isInteger:
		return n.beyond(integer, +1)
	case operator == driver.Less, operator == driver.LessOrEqual:
		return n.Approximately + " <= " + double(high)
	case operator == driver.Greater, operator == driver.GreaterOrEqual:
		return n.Approximately + " >= " + double(low)
	case isInteger:
		return n.IsNot(strconv.FormatInt(integer, 10))
	}
	return "TRUE"
}

// beyond tests that the field lies on one side of an integer. It looks again only at a field that is too close to tell.
func (n Number) beyond(integer int64, side int) string {
	bound := float64(integer)
	return fmt.Sprintf("CASE SIGN(ROUND((%s - %s) * %s)) WHEN %d THEN TRUE WHEN 0 THEN %s ELSE FALSE END",
		n.Approximately, double(bound), double(scaleFor(math.Abs(bound))), side, n.IsNot(strconv.FormatInt(integer, 10)))
}

// in scales and rounds the field, and looks that up among all that an operand could become in the same way.
func (n Number) in(operands []driver.Operand) string {
	if len(operands) == 1 {
		return n.between(bounds(operands[0]))
	}
	largest := 0.0
	for _, operand := range operands {
		low, high := bounds(operand)
		largest = max(largest, -low, high)
	}
	scale := scaleFor(largest)
	var rounded []string
	for _, operand := range operands {
		low, high := bounds(operand)
		for r := math.Floor(low * scale); r <= math.Ceil(high*scale); r++ {
			rounded = append(rounded, double(r))
		}
	}
	return "ROUND(" + n.Approximately + " * " + double(scale) + ") IN (" + strings.Join(rounded, ", ") + ")"
}

// scaleFor returns the factor that lets rounding keep the most digits of numbers up to size.
func scaleFor(size float64) float64 { return min(maxScale, maxRounded/size) }

func (n Number) between(low, high float64) string {
	return n.Approximately + " BETWEEN " + double(low) + " AND " + double(high)
}

// Integer returns a number's value if that is an int64, however it is spelt.
func Integer(number driver.Operand) (int64, bool) {
	exact, ok := new(big.Rat).SetString(number.Text)
	if !ok || !exact.IsInt() || !exact.Num().IsInt64() {
		return 0, false
	}
	return exact.Num().Int64(), true
}

func bounds(number driver.Operand) (low, high float64) {
	nearest, _ := strconv.ParseFloat(number.Text, 64) // a regular number is well within range
	margin := math.Abs(nearest) * tolerance
	return nearest - margin, nearest + margin
}

// double returns a literal that no server takes for an integer or a decimal.
func double(f float64) string { return strconv.FormatFloat(f, 'e', -1, 64) }

// AnyType returns SQL that is true where test is for the operands of some one type.
func AnyType(operands []driver.Operand, test func(driver.Type, []driver.Operand) string) string {
	var tests []string
	for _, t := range []driver.Type{driver.Null, driver.Bool, driver.Number, driver.String} {
		ofType := slices.DeleteFunc(slices.Clone(operands), func(o driver.Operand) bool { return o.Type != t })
		if len(ofType) > 0 {
			tests = append(tests, "("+test(t, ofType)+")")
		}
	}
	return strings.Join(tests, " OR ")
}

// Compare returns SQL that compares field with the operands' texts, which literal turns into SQL.
func Compare(field string, operator driver.Operator, operands []driver.Operand, literal func(string) string) string {
	literals := make([]string, len(operands))
	for i, operand := range operands {
		literals[i] = literal(operand.Text)
	}
	return field + " " + string(operator) + " (" + strings.Join(literals, ", ") + ")"
}
