package dynamo

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/testenv"
)

// The tests in this file need a server.

// scratchURL names a table that does not exist yet, and is dropped after the test.
func scratchURL(t *testing.T) string {
	t.Helper()
	u := must(url.Parse(testenv.URL(t, testenv.DynamoDB)))(t)
	u.Host = "versa_test_" + rand.Text()
	s := storeOf(openURL(t, u.String()))
	t.Cleanup(func() { succeed(t, s.DropTable(context.Background())) })
	return u.String()
}

func openURL(t *testing.T, url string, opts ...versa.Option) versa.Repository {
	t.Helper()
	repo := must(versa.Open(t.Context(), url, opts...))(t)
	t.Cleanup(func() { succeed(t, repo.Close()) })
	return repo
}

func storeOf(repo versa.Repository) *store { return versa.Driver(repo).(*store) }

func scratchStore(t *testing.T) *store {
	t.Helper()
	return storeOf(openURL(t, scratchURL(t), versa.WithCreate()))
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		succeed(t, err)
		return value
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func ids(first byte, n int) (list []byte) {
	for i := range n {
		list = append(list, bytes.Repeat([]byte{first + byte(i)}, driver.WriteIDSize)...)
	}
	return list
}

func keyOf(id string) driver.Key { return driver.Key{Partition: "p", ID: id} }

func insertOf(key driver.Key) driver.Swap {
	return driver.Swap{Row: driver.Row{
		Key: key, Format: driver.Format, Version: rand.Text(), Value: []byte(`{}`), UpdatedAt: 1, Trail: driver.Trail{Origin: ids(0, 1)},
	}}
}

func apply(t *testing.T, s *store, swaps ...driver.Swap) {
	t.Helper()
	same(t, "results", must(s.Write(t.Context(), swaps))(t), driver.Results(len(swaps), driver.Applied))
}

func readRow(t *testing.T, s *store, key driver.Key) driver.Row {
	t.Helper()
	row := must(s.Read(t.Context(), []driver.Key{key}))(t)[0]
	row.Key = key
	return row
}

func TestSwapsLeaveTheRowThatTheContractDefines(t *testing.T) {
	const later = 4_000_000_000_000_001
	steps := []driver.Swap{
		{Row: driver.Row{Value: []byte(`1`), Trail: driver.Trail{Origin: ids(1, 1)}}},
		{Trail: driver.RotateTrail, Row: driver.Row{Value: []byte("\"\u2028\ufffd\x7f\\u0000😀\""), Irregular: true, Trail: driver.Trail{Current: ids(2, 1)}}},
		{Trail: driver.AppendTrail, Row: driver.Row{Value: []byte(`3`), ExpiresAt: later, PurgeAt: later + 1, Trail: driver.Trail{Current: ids(3, 1)}}},
		{Trail: driver.RotateTrail, Row: driver.Row{PurgeAt: later, Trail: driver.Trail{Current: ids(4, 1)}}},
		{Trail: driver.SetTrail, Row: driver.Row{Value: []byte(`null`), Trail: driver.Trail{Old: ids(5, 2), Current: ids(7, 3)}}},
		{Trail: driver.SetTrail, Row: driver.Row{Value: []byte(`6`)}},
		{Trail: driver.AppendTrail, Row: driver.Row{Value: []byte(`7`), Trail: driver.Trail{Current: ids(10, 1)}}},
	}
	s := scratchStore(t)
	for _, way := range []string{"alone", "in a transaction"} {
		var want driver.Row
		for i, swap := range steps {
			swap.Expect = want.Version
			swap.Row.Key, swap.Row.Format, swap.Row.Version, swap.Row.UpdatedAt = keyOf(way), driver.Format, rand.Text(), driver.Micros(i+1)
			if way == "alone" {
				apply(t, s, swap)
			} else {
				apply(t, s, swap, insertOf(keyOf(rand.Text())))
			}
			want = swap.Apply(want)
			same(t, fmt.Sprintf("step %d %s", i, way), readRow(t, s, keyOf(way)), want)
		}
	}
}

func TestRefusalBringsTheBlockingRow(t *testing.T) {
	s, first := scratchStore(t), insertOf(keyOf("a"))
	second := insertOf(keyOf("a"))
	second.Expect, second.Trail, second.Row.Trail.Current = first.Row.Version, driver.AppendTrail, ids(1, 1)
	apply(t, s, first)
	apply(t, s, second)
	stale, missing := insertOf(keyOf("a")), insertOf(keyOf("b"))
	stale.Expect, stale.Trail, missing.Expect, missing.Trail = "stale", driver.AppendTrail, "stale", driver.RotateTrail
	blocking := second.Apply(first.Row)
	blocking.Key = driver.Key{}
	for _, swap := range []driver.Swap{insertOf(keyOf("a")), stale, {Row: driver.Row{Key: keyOf("a")}, Expect: "stale", Check: true}} {
		same(t, "result", must(s.Write(t.Context(), []driver.Swap{swap}))(t), []driver.Result{{Outcome: driver.Refused, Current: &blocking}})
	}
	same(t, "result without a row", must(s.Write(t.Context(), []driver.Swap{missing}))(t), driver.Results(1, driver.Refused))
}

func TestRepeatedChecksAreMadeAnew(t *testing.T) {
	s, a, b := scratchStore(t), insertOf(keyOf("a")), insertOf(keyOf("b"))
	apply(t, s, a, b)
	checks := []driver.Swap{
		{Row: driver.Row{Key: a.Row.Key}, Expect: a.Row.Version, Check: true},
		{Row: driver.Row{Key: b.Row.Key}, Expect: b.Row.Version, Check: true},
	}
	apply(t, s, checks...)
	change := insertOf(a.Row.Key)
	change.Expect = a.Row.Version
	apply(t, s, change)
	same(t, "results", must(s.Write(t.Context(), checks))(t), driver.Results(2, driver.Refused))
}

func TestLargestRowFits(t *testing.T) {
	const last = 253_402_300_799_999_999
	s := scratchStore(t)
	key := driver.Key{Namespace: strings.Repeat("/", 63), Partition: strings.Repeat("p", 320), Kind: driver.Receipt, ID: strings.Repeat("i", 320)}
	swap := driver.Swap{Row: driver.Row{
		Key: key, Format: driver.Format, Version: strings.Repeat("v", 64), Irregular: true,
		Value:     []byte(`"` + strings.Repeat("x", versa.MaxValueBytes+4<<10-2) + `"`),
		UpdatedAt: last, ExpiresAt: last, PurgeAt: last,
		Trail: driver.Trail{Origin: ids(0, 1), Old: ids(1, 64), Current: ids(65, 63)},
	}}
	apply(t, s, swap)
	next := swap
	next.Expect, next.Trail, next.Row.Trail = swap.Row.Version, driver.AppendTrail, driver.Trail{Current: ids(128, 1)}
	apply(t, s, next, insertOf(driver.Key{Namespace: key.Namespace, Partition: key.Partition, ID: "other"}))
	same(t, "row", readRow(t, s, key), next.Apply(swap.Row))
}

// scanAll takes its pages from each of stores in turn, and returns the IDs and the tokens.
func scanAll(t *testing.T, r driver.Range, stores ...*store) (found, tokens []string) {
	t.Helper()
	for i := 0; ; i++ {
		rows, next, err := stores[i%len(stores)].Scan(t.Context(), r)
		if err != nil || len(rows) > r.Limit || i > 100 {
			t.Fatalf("page %d has %d rows for a limit of %d: %v", i, len(rows), r.Limit, err)
		}
		for _, row := range rows {
			found = append(found, row.Key.ID)
		}
		if r.Token = next; next == "" {
			return found, tokens
		}
		tokens = append(tokens, next)
	}
}

func TestQueryLeavesOutItsUpperBound(t *testing.T) {
	s := scratchStore(t)
	apply(t, s, insertOf(keyOf("a")), insertOf(keyOf("b")), insertOf(keyOf("c")), insertOf(keyOf("d")),
		insertOf(driver.Key{Partition: "p", Kind: driver.Receipt, ID: "b"}))
	for _, c := range []struct{ from, to, want string }{{"", "", "abcd"}, {"b", "d", "bc"}, {"aa", "cc", "bc"}, {"", "a", ""}, {"d", "", "d"}} {
		for _, limit := range []int{1, 3} {
			r := driver.Range{Partition: "p", From: c.from, To: c.to, Limit: limit}
			up, _ := scanAll(t, r, s)
			r.Descending = true
			down, _ := scanAll(t, r, s)
			slices.Reverse(down)
			same(t, fmt.Sprint(c, limit), []string{strings.Join(up, ""), strings.Join(down, "")}, []string{c.want, c.want})
		}
	}
}

func TestTableScanShowsNoOtherTenant(t *testing.T) {
	url := scratchURL(t)
	s, other := storeOf(openURL(t, url, versa.WithCreate())), storeOf(openURL(t, url))
	var want []string
	for i := range 4 {
		partition := fmt.Sprint(i)
		for _, namespace := range []string{"", "mine/", "mine2"} {
			apply(t, s, insertOf(driver.Key{Namespace: namespace, Partition: partition, ID: "secret1"}),
				insertOf(driver.Key{Namespace: namespace, Partition: partition, ID: "secret2"}))
		}
		apply(t, s, insertOf(driver.Key{Namespace: "mine", Partition: partition, ID: partition}),
			insertOf(driver.Key{Namespace: "mine", Partition: partition, Kind: driver.Receipt, ID: "secret3"}))
		want = append(want, partition)
	}
	r := driver.Range{Namespace: "mine", AllPartitions: true, Limit: 1}
	found, tokens := scanAll(t, r, s)
	same(t, "IDs", slices.Sorted(slices.Values(found)), want)
	if len(tokens) > 16 {
		t.Errorf("32 items took %d requests", len(tokens)+1)
	}
	for _, token := range tokens {
		sealed, _, _ := strings.Cut(token, tokenSeparator)
		if strings.Contains(token+string(must(base64.RawURLEncoding.DecodeString(sealed))(t)), "secret") {
			t.Errorf("the token %q shows a foreign key", token)
		}
		r.Token = token
		here, _ := scanAll(t, r, s)
		there, _ := scanAll(t, r, other)
		same(t, "the rest, in another process", there, here)
	}
}

func remedies(t *testing.T, s *store) (checks []string) {
	t.Helper()
	for _, f := range must(s.Examine(t.Context()))(t) {
		if f.Remedy != "" {
			checks = append(checks, f.Check)
		}
	}
	return checks
}

func TestConcurrentCreatorsLeaveAHealthyTable(t *testing.T) {
	url := scratchURL(t)
	s := storeOf(openURL(t, url))
	same(t, "faults before", remedies(t, s), []string{"schema"})
	var creators errgroup.Group
	for range 8 {
		creators.Go(func() error {
			repo, err := versa.Open(t.Context(), url, versa.WithCreate())
			if err != nil {
				return err
			}
			return repo.Close()
		})
	}
	succeed(t, creators.Wait())
	same(t, "faults after", remedies(t, s), nil)
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
