package keep

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

type line struct {
	SKU string `json:"sku"`
	Qty int    `json:"qty"`
}

type entity struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

type tag struct {
	K string `json:"k"`
	V string `json:"v"`
}

type order struct {
	Name    string           `json:"name,omitempty"`
	Ptr     *line            `json:"ptr,omitempty"`
	Zero    line             `json:"zero,omitzero"`
	Lines   []line           `json:"lines,omitempty"`
	Grid    [][]entity       `json:"grid,omitempty"`
	ByName  map[string]line  `json:"byName,omitempty"`
	ByInt   map[int]int      `json:"byInt,omitempty"`
	Any     any              `json:"any,omitempty"`
	Float   float64          `json:"float,omitempty"`
	When    time.Time        `json:"when,omitzero"`
	Renamed *renamed         `json:"renamed,omitempty"`
	Sorted  sorted           `json:"sorted,omitempty"`
	Raw     *json.RawMessage `json:"raw,omitempty"`
	IDs     []struct {
		ID string `json:"id"`
	} `json:"ids,omitempty"`
	Tags   []tag  `json:"tags,omitempty"`
	Hidden string `json:"-"`
}

// renamed reads its field under a former name too, and marshals with HTML escaping.
type renamed struct {
	New string `json:"new,omitempty"`
}

func (r *renamed) UnmarshalJSON(text []byte) error {
	var both struct{ New, Old string }
	err := json.Unmarshal(text, &both)
	if r.New = both.New; r.New == "" {
		r.New = both.Old
	}
	return err
}

func (r *renamed) MarshalJSON() ([]byte, error) {
	type plain renamed
	return json.Marshal((*plain)(r))
}

type sorted []line

func (s *sorted) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, (*[]line)(s))
	slices.SortFunc(*s, func(a, b line) int { return strings.Compare(a.SKU, b.SKU) })
	return err
}

func rewrite[T any](t testing.TB, stored string, edit func(*T)) string {
	t.Helper()
	value, original, err := Open[T]([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	edit(&value)
	text, err := original.Encode(&value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEncodeKeepsWhatTheTypeDoesNotKnow(t *testing.T) {
	const ab = `{"lines":[{"sku":"a","qty":1,"x":"A"},{"sku":"b","qty":2,"x":"B"}]}`
	const entities = `{"grid":[[{"id":1,"name":"n","x":1},{"id":2,"name":"m","x":2}]]}`
	for name, c := range map[string]struct {
		stored string
		edit   func(*order)
		want   string
	}{
		"exactly":           {`{"x":[9007199254740993,"\ud800"],"\u0000":null}`, func(o *order) { o.Name = "n" }, `{"name":"n","x":[9007199254740993,"\ud800"],"\u0000":null}`},
		"white space":       {" {\n\"x\" : 1 ,\t\"name\" : \"a\\\"\" } ", func(*order) {}, `{"name":"a\"","x":1}`},
		"an ignored field":  {`{"Hidden":"h"}`, func(o *order) { o.Hidden = "i" }, `{"Hidden":"h"}`},
		"cleared":           {`{"name":"n","ptr":{"x":1},"lines":[{}],"x":1}`, func(o *order) { *o = order{} }, `{"x":1}`},
		"cleared, in caps":  {`{"NAME":"n","x":1}`, func(o *order) { o.Name = "" }, `{"x":1}`},
		"set, in caps":      {`{"NAME":"","PTR":{"ſKU":"a","x":1}}`, func(o *order) { o.Name, o.Ptr.SKU = "n", "b" }, `{"name":"n","ptr":{"sku":"b","qty":0,"x":1}}`},
		"in a zero struct":  {`{"zero":{"x":1}}`, func(*order) {}, `{"zero":{"x":1}}`},
		"zero no more":      {`{"zero":{"qty":0,"x":1}}`, func(o *order) { o.Zero.Qty = 1 }, `{"zero":{"sku":"","qty":1,"x":1}}`},
		"map key deleted":   {`{"byName":{"a":{"x":1},"A":{"x":2}}}`, func(o *order) { delete(o.ByName, "a") }, `{"byName":{"A":{"sku":"","qty":0,"x":2}}}`},
		"map key recased":   {`{"byName":{"a":{"x":1}}}`, func(o *order) { o.ByName = map[string]line{"A": {}} }, `{"byName":{"A":{"sku":"","qty":0}}}`},
		"map key respelt":   {`{"byInt":{"01":1,"2":2},"x":1}`, func(o *order) { delete(o.ByInt, 1) }, `{"byInt":{"2":2},"x":1}`},
		"in an interface":   {`{"any":{"a":9007199254740993,"b":1},"x":1}`, func(o *order) { delete(o.Any.(map[string]any), "b") }, `{"any":{"a":9007199254740993},"x":1}`},
		"in a raw message":  {`{"raw":{"a":1,"b":1},"x":1}`, func(o *order) { *o.Raw = []byte(`{"a":1}`) }, `{"raw":{"a":1},"x":1}`},
		"untouched, exact":  {`{"name":"\udc00","float":9007199254740993}`, func(*order) {}, `{"name":"\udc00","float":9007199254740993}`},
		"a former name":     {`{"renamed":{"old":"v","x":1},"y":1}`, func(o *order) { o.Renamed.New = "" }, `{"renamed":{"x":1},"y":1}`},
		"no HTML escapes":   {`{}`, func(o *order) { o.Name, o.Renamed = "<\u2028", &renamed{`<&>\u003c`} }, "{\"name\":\"<\u2028\",\"renamed\":{\"new\":\"<&>\\\\u003c\"}}"},
		"a stored null":     {`null`, func(o *order) { o.Name = "n" }, `{"name":"n"}`},
		"element edited":    {ab, func(o *order) { o.Lines[0].SKU = "c" }, `{"lines":[{"sku":"c","qty":1,"x":"A"},{"sku":"b","qty":2,"x":"B"}]}`},
		"elements reversed": {ab, func(o *order) { slices.Reverse(o.Lines) }, `{"lines":[{"sku":"b","qty":2,"x":"B"},{"sku":"a","qty":1,"x":"A"}]}`},
		"amounts swapped":   {ab, func(o *order) { o.Lines[0].Qty, o.Lines[1].Qty = 2, 1 }, `{"lines":[{"sku":"a","qty":2,"x":"A"},{"sku":"b","qty":1,"x":"B"}]}`},
		"removed, edited":   {ab, func(o *order) { o.Lines = []line{{"b", 1}} }, `{"lines":[{"sku":"b","qty":1,"x":"B"}]}`},
		"inserted":          {ab, func(o *order) { o.Lines = []line{{"c", 1}, {"a", 1}} }, `{"lines":[{"sku":"c","qty":1},{"sku":"a","qty":1,"x":"A"}]}`},
		"replaced":          {ab, func(o *order) { o.Lines[1] = line{"c", 3} }, `{"lines":[{"sku":"a","qty":1,"x":"A"},{"sku":"c","qty":3}]}`},
		"equal elements":    {`{"lines":[{"x":1},{"x":2}]}`, func(o *order) { o.Lines[0].Qty = 1 }, `{"lines":[{"sku":"","qty":1,"x":1},{"sku":"","qty":0,"x":2}]}`},
		"the ID decides":    {entities, func(o *order) { o.Grid[0] = []entity{{3, "m"}, {1, "o"}} }, `{"grid":[[{"id":3,"name":"m"},{"id":1,"name":"o","x":1}]]}`},
		"an ID respelt":     {`{"ids":[{"id":"\u0061","x":1}]}`, func(*order) {}, `{"ids":[{"id":"\u0061","x":1}]}`},
		"an ID assigned":    {`{"grid":[[{"id":0,"name":"n","x":1}]]}`, func(o *order) { o.Grid[0][0].ID = 5 }, `{"grid":[[{"id":5,"name":"n","x":1}]]}`},
		"an equal one gone": {`{"lines":[{"x":1},{"qty":1},{"x":2}]}`, func(o *order) { o.Lines = o.Lines[1:] }, `{"lines":[{"sku":"","qty":1},{"sku":"","qty":0,"x":2}]}`},
		"a copy, no ID":     {entities, func(o *order) { o.Grid[0] = []entity{{0, "n"}, {1, "o"}} }, `{"grid":[[{"id":0,"name":"n"},{"id":1,"name":"o","x":1}]]}`},
		"a tie stays put":   {`{"tags":[{"k":"a","v":"1","x":1},{"k":"b","v":"2","x":2}]}`, func(o *order) { o.Tags = []tag{{"c", "3"}, {"b", "1"}} }, `{"tags":[{"k":"c","v":"3"},{"k":"b","v":"1","x":2}]}`},
		"sorted on reading": {`{"sorted":[{"sku":"b","x":"B"},{"sku":"a","x":"A"}]}`, func(*order) {}, `{"sorted":[{"sku":"a","qty":0,"x":"A"},{"sku":"b","qty":0,"x":"B"}]}`},
	} {
		if got := rewrite(t, c.stored, c.edit); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestTooManyRespeltKeysAreRefused(t *testing.T) {
	var members []string
	for i := range 500 {
		members = append(members, fmt.Sprintf(`"0%d":1`, i))
	}
	value, original, _ := Open[map[int]int]([]byte("{" + strings.Join(members, ",") + "}"))
	clear(value)
	if text, err := original.Encode(&value); !errors.Is(err, errAmbiguous) {
		t.Errorf("got %.50s and %v", text, err)
	}
}

// A part is a tree as the newer of two releases knows it.
type part struct {
	ID    int             `json:"id"`
	Note  string          `json:"note,omitempty"`
	Parts []part          `json:"parts,omitempty"`
	Named map[string]part `json:"named,omitempty"`
	Extra int64           `json:"extra,omitzero"`
}

// oldPart has no field for "extra" at all.
type oldPart struct {
	ID    int                `json:"id"`
	Note  string             `json:"note,omitempty"`
	Parts []oldPart          `json:"parts,omitempty"`
	Named map[string]oldPart `json:"named,omitempty"`
}

func randomPart(r *rand.Rand, depth int) part {
	p := part{ID: 1 + r.IntN(1<<30), Note: strings.Repeat("n", r.IntN(3)), Extra: r.Int64()}
	for range r.IntN(2*depth + 1) {
		p.Parts = append(p.Parts, randomPart(r, depth-1))
	}
	if depth > 0 {
		p.Named = map[string]part{"k": randomPart(r, depth-1), "K": randomPart(r, depth-1)}
	}
	return p
}

// editRandomly makes the same edits to an old and a new part, given equal generators.
func editRandomly(r *rand.Rand, p reflect.Value) {
	if r.IntN(2) == 0 {
		p.FieldByName("Note").SetString(strings.Repeat("n", r.IntN(3)))
	}
	parts, named := p.FieldByName("Parts"), p.FieldByName("Named")
	for i := range parts.Len() {
		editRandomly(r, parts.Index(i))
	}
	if r.IntN(2) == 0 {
		added := reflect.New(p.Type()).Elem()
		added.FieldByName("ID").SetInt(1<<30 + r.Int64N(1<<29))
		parts.Set(reflect.Append(parts, added))
	}
	r.Shuffle(parts.Len(), reflect.Swapper(parts.Interface()))
	parts.SetLen(parts.Len() - r.IntN(parts.Len()/2+1))
	if r.IntN(3) == 0 && named.Len() > 0 {
		named.SetMapIndex(reflect.ValueOf("k"), reflect.Value{})
	}
}

func TestAnOldReleaseEditsAsTheNewOneWould(t *testing.T) {
	for seed := range uint64(200) {
		stored, _ := Encode(new(randomPart(rand.New(rand.NewPCG(seed, 1)), 2)))
		want := rewrite(t, string(stored), func(p *part) { editRandomly(rand.New(rand.NewPCG(seed, 2)), reflect.ValueOf(p).Elem()) })
		byOld := rewrite(t, string(stored), func(p *oldPart) { editRandomly(rand.New(rand.NewPCG(seed, 2)), reflect.ValueOf(p).Elem()) })
		if got, err := reread[part]([]byte(byOld)); err != nil || string(got) != want {
			t.Fatalf("seed %d: %v\n got %s\nwant %s", seed, err, got, want)
		}
	}
}

type chain struct {
	N    int     `json:"n"`
	Next []chain `json:"next,omitempty"`
}

func deepChain(depth int, unknown string) string {
	return strings.Repeat(`{"n":0`+unknown+`,"next":[`, depth) + `{"n":0}` + strings.Repeat("]}", depth)
}

func wideChain(width int, unknown string) string {
	var links []string
	for i := range width {
		links = append(links, fmt.Sprintf(`{"n":%d%s}`, i, unknown))
	}
	return `{"n":0,"next":[` + strings.Join(links, ",") + "]}"
}

func editChain(c *chain) {
	for slices.Reverse(c.Next); len(c.Next) > 0; c = &c.Next[0] {
		c.N++
	}
}

func TestTheDeepestValueKeepsEveryMember(t *testing.T) {
	if got := strings.Count(rewrite(t, deepChain(4999, `,"x":1`), editChain), `"x":1`); got != 4999 {
		t.Errorf("kept %d of 4999", got)
	}
}

// BenchmarkRewrite shows linear time as equal MB/s at sizes ten times apart.
func BenchmarkRewrite(b *testing.B) {
	for _, c := range []struct{ name, stored string }{
		{"known/wide-2000", wideChain(2000, "")}, {"known/wide-20000", wideChain(20000, "")},
		{"unknown/wide-2000", wideChain(2000, `,"x":1`)}, {"unknown/wide-20000", wideChain(20000, `,"x":1`)},
		{"unknown/deep-1000", deepChain(499, `,"x":1`)}, {"unknown/deep-10000", deepChain(4999, `,"x":1`)},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(len(c.stored)))
			for b.Loop() {
				rewrite(b, c.stored, editChain)
			}
		})
	}
	b.Run("encoding-json/wide-20000", func(b *testing.B) {
		stored := []byte(wideChain(20000, ""))
		b.SetBytes(int64(len(stored)))
		for b.Loop() {
			var c chain
			_ = json.Unmarshal(stored, &c)
			editChain(&c)
			_, _ = json.Marshal(&c)
		}
	})
}

func FuzzAnUntouchedValueReadsTheSame(f *testing.F) {
	f.Add(`{"NAME":"a","lines":[{"sku":"a","x":[1, {}]},null],"byInt":{"01":1},"renamed":{"old":"\\\"<"},"x":-1e3}`)
	f.Add(`{"ptr":{"x":1},"Ptr":null,"zero":null,"any":[[],{"":true}],"sorted":[{"sku":"b"},{"sku":"a","":0}],"grid":[null,[{"id":1}]]}`)
	f.Fuzz(func(t *testing.T, stored string) {
		want, err := reread[order]([]byte(stored))
		if err != nil || !json.Valid([]byte(stored)) || !utf8.ValidString(stored) {
			return // not a value that a collection would edit
		}
		want, _ = reread[order](want)
		text := []byte(rewrite(t, stored, func(*order) {}))
		if got, err := reread[order](text); err != nil || !json.Valid(text) || string(got) != string(want) {
			t.Errorf("%s became %s, which reads as %s (%v), want %s", stored, text, got, err, want)
		}
	})
}

// A shipment has a struct that omitzero leaves out, of each sort.
type shipment struct {
	Box      box            `json:"box,omitzero"`
	Boxes    []shipment     `json:"boxes,omitempty"`
	Pair     [1]entity      `json:"pair,omitzero"`
	Former   renamed        `json:"former,omitzero"`
	Optional optional       `json:"optional,omitzero"`
	Default  defaulted      `json:"default,omitzero"`
	Sealed   *envelope      `json:"sealed,omitempty"`
	ByName   map[string]box `json:"byName,omitempty"`
	*Labels
}

type Labels struct {
	Label box `json:"label,omitzero"`
}

type box struct {
	N     int             `json:"n,omitempty"`
	Inner line            `json:"inner,omitzero"`
	Ptr   *line           `json:"ptr,omitempty"`
	Map   map[string]line `json:"map,omitempty"`
}

// An optional is absent when it is zero, and cannot be marshaled then.
type optional struct{ value *line }

func (o *optional) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &o.value) }
func (o *optional) MarshalJSON() ([]byte, error)    { return json.Marshal(*o.value) }

type defaulted line

func (d *defaulted) UnmarshalJSON(text []byte) error {
	d.Qty = 1
	return json.Unmarshal(text, (*line)(d))
}

// An envelope's fields say nothing of its JSON.
type envelope struct{ content box }

func (e *envelope) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &e.content) }
func (e *envelope) MarshalJSON() ([]byte, error)    { return json.Marshal(e.content) }

func TestAZeroedStructKeepsItsUnknownMembers(t *testing.T) {
	var entries []string
	for i := range 500 {
		entries = append(entries, fmt.Sprintf(`"%d":{"x":1}`, i))
	}
	many := "{" + strings.Join(entries, ",") + "}"
	zero := func(s *shipment) { *s = shipment{} }
	for name, c := range map[string]struct {
		stored string
		edit   func(*shipment)
		want   string
	}{
		"zeroed":              {`{"box":{"n":1,"x":1}}`, zero, `{"box":{"x":1}}`},
		"in caps":             {`{"BOX":{"N":1,"x":1}}`, zero, `{"box":{"x":1}}`},
		"nothing unknown":     {`{"box":{"n":1,"inner":{"qty":1}},"y":1}`, zero, `{"y":1}`},
		"nested":              {`{"box":{"inner":{"qty":1,"x":1},"ptr":{"x":2},"map":` + many + `}}`, zero, `{"box":{"inner":{"sku":"","qty":0,"x":1}}}`},
		"in an element":       {`{"boxes":[{"box":{"n":1,"x":1}}]}`, func(s *shipment) { s.Boxes[0].Box.N = 0 }, `{"boxes":[{"box":{"x":1}}]}`},
		"in a map's value":    {`{"byName":{"a":{"inner":{"qty":1,"x":1}}}}`, func(s *shipment) { s.ByName["a"] = box{} }, `{"byName":{"a":{"inner":{"sku":"","qty":0,"x":1}}}}`},
		"an array":            {`{"pair":[{"id":1,"x":1}]}`, zero, `{"pair":[{"id":0,"name":"","x":1}]}`},
		"beside deleted keys": {`{"byName":` + many + `,"box":{"n":1,"x":1}}`, func(s *shipment) { clear(s.ByName); s.Box.N = 0 }, `{"box":{"x":1}}`},
		"with a former name":  {`{"former":{"old":"v","x":1},"old":1}`, zero, `{"former":{"x":1},"old":1}`},
		"with a default":      {`{"default":{"x":1}}`, zero, `{"default":{"sku":"","qty":0,"x":1}}`},
		"zero means absent":   {`{"optional":{"x":1},"x":2}`, zero, `{"x":2}`},
		"embedded":            {`{"label":{"n":1,"x":1}}`, func(s *shipment) { s.Label.N = 0 }, `{"label":{"x":1}}`},
		"behind a marshaler":  {`{"sealed":{"inner":{"qty":1,"x":1},"ptr":{"x":2}}}`, func(s *shipment) { *s.Sealed = envelope{} }, `{"sealed":{"inner":{"x":1}}}`},
		"a marshaler's keys":  {`{"sealed":{"map":` + many + `},"box":{"n":1,"x":1},"x":2}`, func(s *shipment) { *s.Sealed, s.Box = envelope{}, box{} }, `{"sealed":{},"box":{"x":1},"x":2}`},
	} {
		if got := rewrite(t, c.stored, c.edit); got != c.want {
			t.Errorf("%s:\n got %.200s\nwant %s", name, got, c.want)
		}
	}
}
