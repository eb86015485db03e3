package filter

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/versa-store/versa/driver"
)

const document = `{"s":"Zoë","n":9007199254740993,"z":null,"b":true,"dup":1,"dup":2,"\u0065sc":"\u003c",
	"o":{"0":1.50,"*":"star"},"a":[1,"x",null,[2],"2027-01-02T00:00:00Z"],"t":"2027-01-01T19:00:00.5-05:00"}`

var midnight = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		field, operator string
		operand         any
		want            bool
	}{
		{"s", "=", "Zoë", true}, {"s", "=", "zoë", false}, {"s", "<", "a", true}, {"s", ">", "Zoz", true},
		{"n", "=", int64(9007199254740993), true}, {"n", ">", float64(9007199254740992), true}, {"n", "!=", "1", false},
		{"z", "=", nil, true}, {"z", "exists", true, true}, {"z", "!=", 1, false}, {"b", "!=", false, true},
		{"gone", "=", nil, false}, {"gone", "!=", 1, false}, {"gone", "exists", nil, false}, {"gone", "exists", false, true},
		{"dup", "=", 2, true}, {"dup", "=", 1, false}, {"esc", "=", "<", true},
		{"o.0", "<=", 1.5, true}, {"o.0", "<", 1.5, false}, {"o.*", "=", "star", true}, {"a.0", "exists", true, false},
		{"a", "contains", 1.0, true}, {"a", "contains", nil, true}, {"a", "contains", 2, false}, {"a", "contains", midnight, true},
		{"a", "=", 1, false}, {"s", "contains", "Zoë", false},
		{"dup", "in", []any{"2", nil, 2}, true}, {"dup", "in", []string{"2"}, false}, {"dup", "in", []int{}, false},
		{"t", ">", midnight, true}, {"t", "=", new(midnight.Add(time.Second / 2)), true}, {"s", "!=", midnight, false},
		{"t", "in", []time.Time{midnight, midnight.Add(time.Second / 2)}, true},
		{"s", "!=", nil, true}, {"o", "!=", nil, true}, {"a", "!=", nil, true}, {"z", "!=", nil, false}, {"gone", "!=", nil, false},
	} {
		test, err := Compile(c.field, c.operator, c.operand)
		if err != nil {
			t.Fatal(err)
		}
		if got := Match([]Test{test}, []byte(document)); got != c.want {
			t.Errorf("%s %s %v is %v", c.field, c.operator, c.operand, got)
		}
	}
}

type (
	embeddedTime struct{ time.Time }
	hiddenTime   struct{ at time.Time }
	unixMillis   int64
	dateOnly     struct{ time.Time }
	label        string
)

func (h *hiddenTime) MarshalJSON() ([]byte, error) { return h.at.MarshalJSON() }
func (u unixMillis) MarshalText() ([]byte, error)  { return time.UnixMilli(int64(u)).MarshalText() }
func (d dateOnly) MarshalJSON() ([]byte, error)    { return json.Marshal(d.Format(time.DateOnly)) }

func TestWhatEncodesAsATimeIsAnInstantUnlessItIsText(t *testing.T) {
	matches := func(operator string, operand any, field string) bool {
		test, err := Compile("t", operator, operand)
		if err != nil {
			t.Fatalf("%#v: %v", operand, err)
		}
		return Match([]Test{test}, []byte(`{"t":"`+field+`"}`))
	}
	const text, elsewhere = "2027-01-02T00:00:00Z", "2027-01-01T19:00:00-05:00"
	for _, operand := range []any{
		embeddedTime{midnight}, &embeddedTime{midnight}, new(&midnight), new(any(midnight)), struct{ *time.Time }{&midnight},
		hiddenTime{midnight}, &hiddenTime{midnight}, unixMillis(midnight.UnixMilli()),
	} {
		if !matches("=", operand, elsewhere) || !matches("in", []any{1, operand}, elsewhere) || matches("<", operand, elsewhere) {
			t.Errorf("a %T was not compared as an instant", operand)
		}
	}
	for _, operand := range []any{text, new(text), new(new(text)), new(any(text)), label(text), json.RawMessage(`"` + text + `"`)} {
		if !matches("=", operand, text) || matches("=", operand, elsewhere) {
			t.Errorf("a %T was not compared as text", operand)
		}
	}
	if !matches("=", dateOnly{midnight}, "2027-01-02") {
		t.Error("a time that encodes as a date was not compared as that text")
	}
}

func TestCompileNamesTheFault(t *testing.T) {
	for _, c := range []struct {
		field, operator string
		operand         any
		want            string
	}{
		{"a..b", "=", 1, "joined by dots"}, {"a", "==", 1, "unknown operator"}, {"a", "<", true, "takes a number"},
		{"a", "=", []int{1}, "not an object or a list"}, {"a", "in", 1, "takes a slice"}, {"a", "=", math.NaN(), "not a JSON value"},
		{"a", "=", "\xff", "not UTF-8"}, {"a", "exists", "yes", "true, false or nil"}, {"a", "in", make([]int, maxList+1), "the limit is"},
	} {
		if _, err := Compile(c.field, c.operator, c.operand); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.field, c.operator, err, c.want)
		}
	}
}

func TestDateBoundsAdmitEveryTimeZone(t *testing.T) {
	for _, at := range []time.Time{midnight, midnight.Add(-time.Nanosecond)} {
		test, _ := Compile("t", "=", at)
		bounds := Conditions([]Test{test})
		for _, hours := range []int{-23, 0, 23} {
			text := at.In(time.FixedZone("", hours*3600)).Format(time.RFC3339Nano)
			if text < bounds[0].Operands[0].Text || text >= bounds[1].Operands[0].Text {
				t.Errorf("%v would drop %s", bounds, text)
			}
		}
	}
}

func TestAwkwardFiltersAreLoosenedOrKeptBack(t *testing.T) {
	quoted, _ := Compile(`a"b`, "=", 1)
	unnamed, _ := Compile(`.a.""`, "=", 1)
	nul, _ := Compile("a", "=", "\x00")
	if got := Conditions([]Test{quoted, unnamed, nul}); len(got) != 1 || got[0].Operator != driver.Exists {
		t.Errorf("pushed down %v", got)
	}
}

func TestConditionsKeepToTheBudget(t *testing.T) {
	where := func(field, operator string, operand any) Test {
		test, err := Compile(field, operator, operand)
		if err != nil {
			t.Fatal(err)
		}
		return test
	}
	in := func(field string, n int) Test { return where(field, "in", make([]int, n)) }
	for name, c := range map[string]struct {
		tests         []Test
		want, metered string // the initials of the fields pushed down
	}{
		"a short list":       {[]Test{in("a", 32)}, "a", "a"},
		"a long list":        {[]Test{in("a", 33), in("b", 1)}, "b", "ab"},
		"a very long list":   {[]Test{in("a", 1001), in("b", 1)}, "b", "b"},
		"several lists":      {[]Test{in("a", 20), in("b", 20), in("c", 12)}, "ac", "abc"},
		"a long operand":     {[]Test{where("a", ">", strings.Repeat("x", 9000))}, "", "a"},
		"a long name":        {[]Test{where("a"+strings.Repeat("x", 9000), "exists", true)}, "", "a"},
		"a deep path":        {[]Test{in(strings.Repeat("a.", maxPath)+"a", 1)}, "", ""},
		"many filters":       {slices.Repeat([]Test{in("a", 1)}, 64), "aaa", strings.Repeat("a", 32)},
		"the narrowest kept": {[]Test{where("a", "!=", nil), where("b", ">", 1), where("c", "<", 1), where("d", "=", 1)}, "dbc", "abcd"},
	} {
		if got, metered := initials(Conditions(c.tests)), initials(MeteredConditions(c.tests)); got != c.want || metered != c.metered {
			t.Errorf("%s: pushed down %q and %q, want %q and %q", name, got, metered, c.want, c.metered)
		}
	}
}

func initials(conditions []driver.Condition) (text string) {
	for _, c := range conditions {
		text += c.Path[0][:1]
	}
	return text
}

func TestPhrase(t *testing.T) {
	for _, c := range []struct {
		operator string
		operand  any
		want     string
	}{
		{"=", "Zoë", `"Zoë"`}, {"=", "", `""`}, {"contains", "x", `"x"`}, {"in", []string{"x"}, `"x"`},
		{"in", []string{"x", "y"}, ""}, {"!=", "x", ""}, {">=", "x", ""}, {"=", 100, ""}, {"=", midnight, ""},
		{"=", "a/b", ""}, {"=", "a\tb", ""}, {"=", `a"b`, ""}, {"=", `a\b`, ""},
	} {
		test, err := Compile("a", c.operator, c.operand)
		if got := Phrase(Conditions([]Test{test})); err != nil || got != c.want {
			t.Errorf("%s %v gives %q, %v", c.operator, c.operand, got, err)
		}
	}
}
