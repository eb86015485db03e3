package conflict

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Equal reports whether two texts spell one JSON value, as [Merge] compares them:
// numbers by exact value, strings by their characters, and members in any order.
// A text that is not JSON equals nothing.
func Equal(a, b []byte) bool {
	x, aErr := parse("a", a)
	y, bErr := parse("b", b)
	return aErr == nil && bErr == nil && equal(x, y)
}

func equal(a, b *value) bool {
	if a == nil || b == nil {
		return a == b
	}
	switch token := a.token.(type) {
	case json.Number:
		other, ok := b.token.(json.Number)
		return ok && (token == other || numberIdentity(token) == numberIdentity(other))
	case string:
		return token == b.token && stringIdentity(a) == stringIdentity(b)
	}
	return a.token == b.token &&
		slices.EqualFunc(a.elements, b.elements, equal) &&
		maps.EqualFunc(a.members, b.members, func(x, y member) bool { return equal(x.value, y.value) })
}

// numberIdentity spells equal numbers alike, and never rounds.
func numberIdentity(number json.Number) string {
	unsigned, negative := strings.CutPrefix(strings.ToLower(string(number)), "-")
	mantissa, exponent, scaled := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	power, err := strconv.ParseInt(exponent, 10, 62)
	if scaled && err != nil {
		return string(number) // with an exponent of 19 digits, only its spelling counts
	}
	power += int64(len(whole) - len(digits))
	return strconv.FormatBool(negative) + strings.TrimLeft(digits, "0") + "e" + strconv.FormatInt(power, 10)
}

// replaced captures each spelling that decodes to U+FFFD. Its other branches consume valid pairs and other escapes.
var replaced = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..|\\ufffd|\x{FFFD})|\\.`)

// stringIdentity is the decoded string, but tells apart the halves of surrogate
// pairs, which all decode to U+FFFD.
func stringIdentity(v *value) string {
	decoded := v.token.(string)
	if !strings.ContainsRune(decoded, utf8.RuneError) {
		return decoded
	}
	var spellings []byte
	for _, match := range replaced.FindAllSubmatch(v.text, -1) {
		spellings = append(spellings, match[1]...)
	}
	return decoded + "\xff" + strings.ReplaceAll(strings.ToLower(string(spellings)), `\ufffd`, "\uFFFD")
}
