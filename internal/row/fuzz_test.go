package row

import (
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/versa-store/versa/internal/errs"
)

func FuzzAVersionHasOneSpelling(f *testing.F) {
	plain, expiring := stamp{id: writeID{1}}.version(), stamp{position: position{7, 3, 99}, expiresAt: 1 << 50}.version()
	for _, seed := range []string{"", plain, expiring, plain + "\n", plain[1:], "B" + plain[1:], expiring + "=", expiring[:5] + "\r\n" + expiring[5:]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseVersion(text)
		if err != nil && !errors.Is(err, errs.ErrInvalid) {
			t.Fatalf("got %v", err)
		}
		if err == nil && s.version() != text {
			t.Fatalf("%q was accepted for %q", text, s.version())
		}
	})
}

func FuzzValuesAreThoseOfEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.5e3,"\u0000"]}`, ` null `, `01`, `1.`, `-`, `"\x"`, "\"\t\"", `{"a":1,}`, `[1]]`, `"\`, "\ufeff{}", "\"\xff\"", `1 2`, `NaN`, `"\ud8`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		_, err := ParseValue(value, len(value))
		if want := json.Valid(value) && utf8.Valid(value); want != (err == nil) {
			t.Errorf("%q: got %v", value, err)
		}
	})
}
