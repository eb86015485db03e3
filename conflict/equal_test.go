package conflict_test

import (
	"testing"

	"github.com/versa-store/versa/conflict"
)

func TestEqual(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`{"a":1,"b":[true,"<"]}`, `{ "b": [true, "\u003c"], "a": 1.0 }`, true},
		{`100`, `1e2`, true},
		{`9007199254740993`, `9007199254740992`, false},
		{`0.1`, `0.10000000000000000001`, false},
		{`"\ud800"`, `"\ud801"`, false},
		{`"a b"`, `"ab"`, false},
		{`{"a":1}`, `{"b":1}`, false},
		{`{"a":null}`, `{}`, false},
		{`[1,2]`, `[2,1]`, false},
		{`null`, ``, false},
		{`{`, `{`, false},
	} {
		if got := conflict.Equal([]byte(c.a), []byte(c.b)); got != c.same {
			t.Errorf("Equal(%s, %s) = %v", c.a, c.b, got)
		}
	}
}
