package conflict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/versa-store/versa/internal/jsonscan"
)

// A value is parsed JSON that keeps its spelling. A nil value is absent.
type value = jsonscan.Node[struct{}]

func validate(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	return json.Unmarshal(text, new(json.RawMessage))
}

func parse(side string, text []byte) (*value, error) {
	if err := validate(text); err != nil {
		return nil, fmt.Errorf("conflict: %s is %w: %w", side, ErrNotJSON, err)
	}
	return jsonscan.Parse[struct{}](text), nil
}

// Equal reports whether two texts spell one JSON value, as [Merge] compares them:
// numbers by exact value, strings by their characters, and members in any order.
// A text that is not JSON equals nothing.
func Equal(a, b []byte) bool {
	x, aErr := parse("a", a)
	y, bErr := parse("b", b)
	return aErr == nil && bErr == nil && equal(x, y)
}

func equal(a, b *value) bool {
	switch {
	case a == nil || b == nil || a.Kind() != b.Kind():
		return a == b
	case a.Kind() == '{':
		return maps.EqualFunc(membersOf(a), membersOf(b), equal)
	case a.Kind() == '[':
		return slices.EqualFunc(a.Children, b.Children, equal)
	case bytes.Equal(a.Text, b.Text):
		return true
	case a.Kind() == '"':
		return stringIdentity(a.Text) == stringIdentity(b.Text)
	}
	return jsonscan.SameNumber(string(a.Text), string(b.Text))
}

// membersOf returns an object's members by the identity of their names. The last of a name counts.
func membersOf(object *value) map[string]*value {
	members := make(map[string]*value, len(object.Members()))
	for _, m := range object.Members() {
		members[stringIdentity(m.QuotedName)] = m
	}
	return members
}

// replaced captures each spelling that decodes to U+FFFD. Its other branches consume valid pairs and other escapes.
var replaced = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..|\\ufffd|\x{FFFD})|\\.`)

// stringIdentity is the decoded string, but tells apart the halves of surrogate
// pairs, which all decode to U+FFFD.
func stringIdentity(quoted []byte) string {
	decoded := jsonscan.Unquote(quoted)
	if !strings.ContainsRune(decoded, utf8.RuneError) {
		return decoded
	}
	var spellings []byte
	for _, match := range replaced.FindAllSubmatch(quoted, -1) {
		spellings = append(spellings, match[1]...)
	}
	return decoded + "\xff" + strings.ReplaceAll(strings.ToLower(string(spellings)), `\ufffd`, "\uFFFD")
}
