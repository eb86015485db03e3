package listing

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/row"
)

func FuzzACursorBelongsToOneQuery(f *testing.F) {
	f.Add("id", makeCursor(row.Digest("q"), "id"))
	f.Add("\xff\x00", makeCursor(row.Digest("q"), "id")+"\n")
	f.Add("é", "AAAAAAAAAAAAAAAA")
	f.Fuzz(func(t *testing.T, position, text string) {
		if got, err := parseCursor(row.Digest("q"), text); err == nil && makeCursor(row.Digest("q"), got) != text {
			t.Errorf("%q was accepted for %q", text, got)
		}
		if position == "" || len(position) > 4096 {
			return
		}
		cursor := makeCursor(row.Digest("q"), position)
		if got, err := parseCursor(row.Digest("q"), cursor); err != nil || got != position {
			t.Errorf("%q came back as %q, %v", position, got, err)
		}
		if _, err := parseCursor(row.Digest("other"), cursor); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("another query got %v", err)
		}
	})
}

func FuzzPrefixEndBoundsExactlyThePrefix(f *testing.F) {
	f.Add("a", "a\U0010FFFF")
	f.Add("a\U0010FFFF", "b")
	f.Add("\uD7FF", "\uE000")
	f.Add("\U0010FFFF", "\U0010FFFFz")
	f.Add("\x7f", "\u0080")
	f.Fuzz(func(t *testing.T, prefix, id string) {
		if !utf8.ValidString(prefix) || !utf8.ValidString(id) {
			return
		}
		end := prefixEnd(prefix)
		if within := id >= prefix && (end == "" || id < end); within != strings.HasPrefix(id, prefix) || !utf8.ValidString(end) {
			t.Errorf("%q within [%q, %q) is %v", id, prefix, end, within)
		}
	})
}
