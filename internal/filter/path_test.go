package filter

import (
	"slices"
	"testing"
	"unicode/utf8"
)

func TestParsePath(t *testing.T) {
	for text, want := range map[string]Path{
		`a.b`: {"a", "b"}, `a/b`: {"a/b"}, `"a.b"`: {`"a`, `b"`}, `a\.b`: {`a\`, "b"}, `a["b"]`: {`a["b"]`},
		`.a.b`: {"a", "b"}, `.a."b.c/d".e`: {"a", "b.c/d", "e"}, `.""`: {""}, `."\"\\\u00e9"`: {`"\é`}, `.a b\`: {`a b\`},
		``: nil, `.`: nil, `a.`: nil, `a..b`: nil, `..a`: nil, `.a.`: nil, "a\xff": nil, ".\"\xff\"": nil,
		`."a`: nil, `."a"b`: nil, `.a"b"`: nil, `."\x"`: nil, `.a["b.c"]`: nil, `.a[0]`: nil,
	} {
		if got, err := ParsePath(text); !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%s is read as %q, %v; want %q", text, []string(got), err, []string(want))
		}
	}
}

func FuzzEveryPathHasASpelling(f *testing.F) {
	names := []string{"", "a", "a.b", ".", `"`, `"a"`, `\`, `.\`, "[", ".\x00\n", "é.😀", ".\xff"}
	for _, outer := range names {
		for _, inner := range names {
			f.Add(outer, inner)
		}
	}
	f.Fuzz(func(t *testing.T, outer, inner string) {
		path := Path{outer, inner}
		got, err := ParsePath(path.String())
		if valid := utf8.ValidString(outer) && utf8.ValidString(inner); valid != (err == nil) || valid && !slices.Equal(got, path) {
			t.Errorf("%s is read as %q, %v", path, []string(got), err)
		}
	})
}
