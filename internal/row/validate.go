package row

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/jsonscan"
)

// What a row may hold on every backend. Package versa exports and documents these.
const (
	MaxKeyBytes       = 320
	MaxNamespaceBytes = 63
	MaxValueBytes     = 350 << 10
	MaxValueDepth     = 10_000
)

// ValidateKey checks a key's partition and ID.
func ValidateKey(key driver.Key) error {
	if err := ValidateName("partition", key.Partition); err != nil {
		return err
	}
	return ValidateName("ID", key.ID)
}

// ValidateName checks a string that goes into a key. The error calls it what.
func ValidateName(what, name string) error { return validateName(what, name, MaxKeyBytes) }

// ValidateNamespace checks the name of a namespace other than the default one.
func ValidateNamespace(name string) error { return validateName("namespace", name, MaxNamespaceBytes) }

func validateName(what, name string, limit int) error {
	switch {
	case name == "":
		return errs.Invalidf("the %s is empty; give 1 to %d bytes", what, limit)
	case len(name) > limit:
		return errs.TooLargef("the %s has %d bytes, and the limit is %d; shorten or hash it", what, len(name), limit)
	case strings.IndexByte(name, 0) >= 0:
		return errs.Invalidf("the %s holds a NUL byte; encode binary data, as hex for instance", what)
	case !utf8.ValidString(name):
		return errs.Invalidf("the %s is not UTF-8; encode binary data, as hex for instance", what)
	}
	return nil
}

// A Value is JSON text that has been validated.
type Value struct {
	Text      []byte
	Irregular bool // see [driver.Row]
}

// ParseValue validates text, and does not copy it.
func ParseValue(text []byte, limit int) (Value, error) {
	if len(text) == 0 {
		return Value{}, errs.Invalidf("the value is empty; give a JSON value, such as {} or null")
	}
	if len(text) > limit {
		return Value{}, errs.TooLargef("the value has %d bytes, and the limit is %d; split it over several records", len(text), limit)
	}
	depth, irregular := jsonscan.Inspect(text)
	switch {
	case depth > MaxValueDepth:
		return Value{}, errs.TooLargef("the value nests %d deep, and the limit is %d", depth, MaxValueDepth)
	case !utf8.Valid(text):
		return Value{}, errs.Invalidf("the value is not UTF-8; encode binary data, as base64 for instance")
	case !gjson.ValidBytes(text): // several times faster than encoding/json, which has the better message
		return Value{}, errs.Invalidf("the value is not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	return Value{text, irregular}, nil
}
