package jsonscan

import (
	"cmp"
	"strconv"
	"strings"
)

// maxExponent is where a Decimal's exponent saturates, far from overflow.
const maxExponent = 1 << 60

// A Decimal is a JSON number as Sign × 0.Digits × 10^Exponent. Equal numbers
// give equal Decimals, and 1e999999999 costs no more than 1.
type Decimal struct {
	Sign     int    // -1, 0 or 1
	Digits   string // no leading or trailing zero
	Exponent int64
}

// ParseDecimal reads a valid JSON number.
func ParseDecimal(number string) Decimal {
	d := Decimal{Sign: 1}
	if rest, negative := strings.CutPrefix(number, "-"); negative {
		d.Sign, number = -1, rest
	}
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ := strconv.ParseInt(number[i+1:], 10, 64) // out of range, it gives the nearest
		d.Exponent, number = max(-maxExponent, min(exponent, maxExponent)), number[:i]
	}
	whole, fraction, _ := strings.Cut(number, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return Decimal{}
	}
	d.Exponent += int64(len(digits) - len(fraction))
	d.Digits = strings.TrimRight(digits, "0")
	return d
}

// Compare orders two numbers by their exact values.
func (d Decimal) Compare(other Decimal) int {
	if d.Sign != other.Sign {
		return cmp.Compare(d.Sign, other.Sign)
	}
	return d.Sign * cmp.Or(cmp.Compare(d.Exponent, other.Exponent), strings.Compare(d.Digits, other.Digits))
}

// SameNumber reports whether two JSON values are numbers with the same exact value.
// Near the exponent at which a Decimal saturates it cannot tell, and says no.
func SameNumber(a, b string) bool {
	isNumber := func(text string) bool { return text[0] == '-' || ('0' <= text[0] && text[0] <= '9') }
	if !isNumber(a) || !isNumber(b) {
		return false
	}
	d := ParseDecimal(a)
	return d == ParseDecimal(b) && max(d.Exponent, -d.Exponent) < 1e18
}
