package cosmos

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/versa-store/versa/driver"
)

func FuzzAURLNamesItsContainer(f *testing.F) {
	for _, seed := range [][2]string{{"db", "c"}, {"a b", "é+@"}, {"a/b", "c"}, {"db", "c/"}, {"..", "c"}, {"db", "a?b"}, {"", "c"}, {"db", "%2F"}, {"db", "\xff"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, database, container string) {
		u := &url.URL{Scheme: "cosmos", User: url.UserPassword("", fakeKey), Host: "127.0.0.1:1", Path: "/" + database + "/" + container}
		s, err := openWith(driver.Config{URL: u}, nil)
		if err != nil {
			if (Config{database, container}).validate() == nil {
				t.Errorf("%s: got %v", u, err)
			}
			return
		}
		defer s.Close()
		got := s.(*store).config
		equal(t, "path", got.Database+"/"+got.Container, strings.Trim(u.Path, "/"))
		// The SDK pastes the names into JSON.
		for _, name := range []string{got.Database, got.Container} {
			var pasted string
			if err := json.Unmarshal([]byte(`"`+name+`"`), &pasted); err != nil || pasted != name || strings.ContainsAny(name, "/?#%") {
				t.Errorf("the name %q was accepted", name)
			}
		}
	})
}

func FuzzATokenOnlyNarrowsTheQuery(f *testing.F) {
	for _, seed := range []string{`{"a":"c"}`, `{"a":"z"}`, `{"a":"c' OR 1=1"}`, `{"c":"next","t":5}`, `{"c":"a\r\nb"}`, `{"c":"x","t":-1}`, `{"c":"x","t":9e18}`, `{}`, `null`, `[`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		for _, r := range []driver.Range{{Partition: "p"}, {Partition: "p", Descending: true}, {AllPartitions: true}} {
			r.Namespace, r.From, r.To, r.LiveAt, r.Token = "n", "b", "y", 9e6, token
			at, err := positionIn(&r)
			if err != nil {
				is(t, err, driver.ErrBadToken)
				continue
			}
			if at.After != "" && (r.AllPartitions || at.After < r.From || at.After >= r.To) || at.LiveAt > r.LiveAt || strings.ContainsAny(at.Continuation, "\r\n\x00") {
				t.Errorf("%+v was accepted for %+v", at, r)
			}
			whole, resumed := queryFor(&r, position{}), queryFor(&r, at)
			equal(t, "partition", resumed.partition, whole.partition)
			equal(t, "the Range's conditions", resumed.conditions[:len(whole.conditions)], whole.conditions)
			equal(t, "their parameters", resumed.params[:len(whole.params)], whole.params)
			if slices.ContainsFunc(resumed.conditions[len(whole.conditions):], func(c string) bool { return !narrowing.MatchString(c) }) {
				t.Errorf("the token made the query %s", resumed.text())
			}
		}
	})
}

var narrowing = regexp.MustCompile(`^c\.(sort [<>]|liveUntil >=) @p\d$`)

func FuzzATokenGivesBackItsID(f *testing.F) {
	f.Add("id")
	f.Add("<\"\\\u2028😀")
	f.Add(strings.Repeat("\x01", 320))
	f.Fuzz(func(t *testing.T, id string) {
		if id == "" || len(id) > 320 || !utf8.ValidString(id) {
			return
		}
		at, err := positionIn(&driver.Range{Partition: "p", Token: string(must(json.Marshal(position{After: id})))})
		is(t, err, nil)
		equal(t, "position", at, position{After: id})
	})
}
