package cosmos

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/filter"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/retry"
)

// The tests in this file need a server.

func scratchURL(t *testing.T) *url.URL {
	u := must(url.Parse(testenv.URL(t, testenv.Cosmos)))
	u.Path = path.Join(path.Dir(u.Path), "test-"+rand.Text())
	return u
}

func scratch(t *testing.T) (address string, repo versa.Repository, s *store) {
	address = scratchURL(t).String()
	repo, s = openStore(t, address, versa.WithCreate())
	t.Cleanup(func() { is(t, s.DropTable(context.Background()), nil) })
	return address, repo, s
}

func stored(t *testing.T, s *store, key versa.Key) (d document) {
	k := storedKey(key)
	is(t, json.Unmarshal(s.getFromPrimary(t.Context(), partitionOf(k), idOf(k)).Body, &d), nil)
	return d
}

func TestRowsComeBackWhole(t *testing.T) {
	_, _, s := scratch(t)
	ids := []string{"..", "a/b?#%\\\" ", "😀", "A", "a", strings.Repeat("é", 160), strings.Repeat("é", 159) + "e"}
	values := [][]byte{nil, []byte(`null`), []byte(`{"id":"<x>","_etag":0.1}`), []byte(`9007199254740993`), []byte(`"\u0000"`), []byte(`[]`), []byte(`""`)}
	var keys []driver.Key
	var rows []driver.Row
	for i, id := range ids {
		row := driver.Row{
			Key:    driver.Key{Namespace: "n.😀", Partition: "p\x01_", Kind: driver.Kind(i % 3), ID: id},
			Format: 1, Version: fmt.Sprint("v", i), Value: values[i], Irregular: i == 4,
			UpdatedAt: 1<<53 + 1, ExpiresAt: 253402300799999999, PurgeAt: 253402304399999999,
			Trail: driver.Trail{Origin: []byte("12345678"), Old: []byte("\x00\xff345678"), Current: []byte("abcdefgh")},
		}
		equal(t, "insert", must(s.Write(t.Context(), []driver.Swap{{Row: row}})), driver.Results(1, driver.Applied))
		equal(t, "point read", must(s.Read(t.Context(), []driver.Key{row.Key})), []driver.Row{row})
		keys, rows = append(keys, row.Key), append(rows, row)
	}
	keys, rows = append(keys, driver.Key{Partition: "elsewhere", ID: "absent"}), append(rows, driver.Row{})
	equal(t, "query", must(s.Read(t.Context(), keys)), rows)
	equal(t, "eventual query", must(s.ReadEventual(t.Context(), keys)), rows)
}

func TestCheckKeepsTheRowAndItsDeadline(t *testing.T) {
	address, repo, s := scratch(t)
	other, _ := openStore(t, address)
	ctx, key := t.Context(), versa.Key{Partition: "p", ID: "checked"}
	version := must(repo.Create(ctx, key, []byte(`{"n":0.1}`), versa.TTL(time.Hour)))
	before := stored(t, s, key)
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))

	from := time.Now().Unix()
	must(other.Commit(ctx, []versa.Op{versa.CheckOp(key, version)}))
	after := stored(t, s, key)
	if restarted := before.RemoveAt - after.TTL; restarted < from || restarted > time.Now().Unix() {
		t.Errorf("the ttl went from %d to %d", before.TTL, after.TTL)
	}
	after.TTL, after.ETag = before.TTL, before.ETag
	equal(t, "the rest", after, before)

	_, err := repo.Replace(ctx, key, []byte(`2`), version) // with the ETag from before the check
	is(t, err, nil)
	equal(t, "conflicts", versa.StatsOf(repo).Conflicts, 0)
}

func TestLargestBatchesFit(t *testing.T) {
	address, repo, s := scratch(t)
	partition := strings.Repeat("é", 160)
	var ops []versa.Op
	value := []byte(`"` + strings.Repeat("<", versa.MaxCommitBytes/versa.MaxCommitOps-2) + `"`)
	for i := range versa.MaxCommitOps - 1 {
		ops = append(ops, versa.CreateOp(versa.Key{Partition: partition, ID: fmt.Sprintf("%0250d", i)}, value))
	}
	plain := versa.Key{Partition: partition, ID: "plain"}
	must(repo.Commit(t.Context(), append(ops, versa.CreateOp(plain, []byte(`{"a":1}`))), versa.IdempotencyKey("k")))
	equal(t, "a value that needs no base64", string(stored(t, s, plain).Data), `{"a":1}`)
	equal(t, "a value that does", must(repo.Get(t.Context(), versa.Key{Partition: partition, ID: fmt.Sprintf("%0250d", 0)})).Value, value)

	raised, _ := openStore(t, address, versa.WithMaxValueBytes(maxValueBytes))
	value = []byte(`"` + strings.Repeat("&", maxValueBytes-2) + `"`)
	must(raised.Update(t.Context(), plain, func(versa.Record) ([]byte, error) { return value, nil }, versa.IdempotencyKey("big")))
	equal(t, "length of the largest value", len(must(raised.Get(t.Context(), plain)).Value), maxValueBytes)
}

func TestListedValuesAreNotEscaped(t *testing.T) {
	_, repo, _ := scratch(t)
	must(repo.Create(t.Context(), versa.Key{Partition: "p", ID: "a"}, []byte(`"<&>"`)))
	equal(t, "value", string(must(repo.List(t.Context(), versa.Query{Partition: "p"})).Records[0].Value), `"<&>"`)
}

func TestFiltersNarrowOnTheServer(t *testing.T) {
	_, repo, s := scratch(t)
	for id, value := range map[string]string{
		"one": `{"f":1}`, "tenth": `{"f":0.1}`, "null": `{"f":null}`, "true": `{"f":true}`, "list": `{"f":["x",2]}`,
		"a": `{"f":"a"}`, "bmp": `{"f":"m\uffff"}`, "emoji": `{"f":"m😀"}`, "z": `{"f":"z"}`,
		"odd": `{"x'] OR <é>":{"y":1}}`, "opaque": `{"g":9007199254740993}`,
	} {
		must(repo.Create(t.Context(), versa.Key{Partition: "p", ID: id}, []byte(value)))
	}
	for _, c := range []struct {
		field, operator string
		operand         any
		want            string // besides "opaque"
	}{
		{"f", "=", 1, "one"},
		{"f", "=", nil, "null"},
		{"f", "in", []any{true, "z", 0.1}, "tenth true z"},
		{"f", "contains", 2, "list"},
		{"f", ">", 0.1, "one"},
		{"f", ">", json.Number("0.099999999999999999999"), "one tenth"},
		{"f", "<", json.Number("1.000000000000000000001"), "one tenth"},
		{"f", "!=", json.Number("1.000000000000000000001"), "one tenth"},
		{"f", ">", "m\uffff", "bmp emoji z"},
		{"f", "<", "m😀", "a bmp emoji"},
		{"f", "=", "' OR true --", ""},
		{"x'] OR <é>.y", "exists", nil, "odd"},
	} {
		where := filter.Conditions([]filter.Test{must(filter.Compile(c.field, c.operator, c.operand))})
		rows, _, err := s.Scan(t.Context(), driver.Range{Partition: "p", Limit: 100, Where: where})
		is(t, err, nil)
		equal(t, fmt.Sprint(c), idsOf(rows), slices.Sorted(strings.FieldsSeq(c.want+" opaque")))
	}
}

func idsOf(rows []driver.Row) (ids []string) {
	for _, row := range rows {
		ids = append(ids, row.Key.ID)
	}
	return ids
}

func TestScanTokensKeepToTheirRange(t *testing.T) {
	_, repo, s := scratch(t)
	for _, r := range []versa.Repository{versa.Namespace(repo, "a"), versa.Namespace(repo, "ab")} {
		for _, id := range []string{"1", "2", "3"} {
			must(r.Create(t.Context(), versa.Key{Partition: "p", ID: id}, []byte(`1`)))
		}
	}
	for _, r := range []driver.Range{{Partition: "p"}, {Partition: "p", Descending: true}, {AllPartitions: true}} {
		r.Namespace, r.Limit = "a", 2
		first, next, err := s.Scan(t.Context(), r)
		is(t, err, nil)
		r.Token = next
		rest, _, err := s.Scan(t.Context(), r)
		is(t, err, nil)
		equal(t, "rows", slices.Sorted(slices.Values(idsOf(append(first, rest...)))), []string{"1", "2", "3"})
	}
	for _, token := range []string{"x", "{}", `{"a":"0"}`, `{"a":"9"}`, `{"c":"x\r\nx-ms-a: b"}`} {
		_, _, err := s.Scan(t.Context(), driver.Range{Namespace: "a", Partition: "p", From: "1", To: "3", Limit: 9, Token: token})
		is(t, err, driver.ErrBadToken)
		equal(t, token, retry.ClassOf(err), retry.Permanent)
	}
}

func TestMissingContainerOrDatabase(t *testing.T) {
	noContainer, noDatabase := scratchURL(t), scratchURL(t)
	noDatabase.Path = "/" + rand.Text() + "/records"
	for _, u := range []*url.URL{noContainer, noDatabase} {
		repo, s := openStore(t, u.String())
		_, getErr := repo.Get(t.Context(), testKey)
		_, createErr := repo.Create(t.Context(), testKey, []byte(`1`))
		_, commitErr := repo.Commit(t.Context(), []versa.Op{versa.CheckAbsentOp(testKey), versa.CreateOp(otherKey, []byte(`1`))})
		_, listErr := repo.List(t.Context(), versa.Query{AllPartitions: true})
		for _, err := range []error{getErr, createErr, commitErr, listErr} {
			is(t, err, versa.ErrNoTable)
		}
		is(t, s.DropTable(t.Context()), nil)
	}
}

// The stand-in takes its cue from the container's name.
func TestSlowContainerAndVNextTokens(t *testing.T) {
	for _, prefix := range []string{"slow", "vnext"} {
		t.Run(prefix, func(t *testing.T) {
			u := scratchURL(t)
			u.Path = path.Join(path.Dir(u.Path), prefix+rand.Text())
			repo, s := openStore(t, u.String(), versa.WithCreate(), versa.WithRetry(retry.Policy{MaxAttempts: 1}))
			t.Cleanup(func() { is(t, s.DropTable(context.Background()), nil) })
			must(repo.Create(t.Context(), testKey, one))
			page, err := repo.List(t.Context(), versa.Query{Partition: testKey.Partition})
			is(t, err, nil)
			equal(t, "records", len(page.Records), 1)
		})
	}
}

func TestContainerDroppedMeanwhile(t *testing.T) {
	address, repo, _ := scratch(t)
	must(repo.Create(t.Context(), testKey, one))
	_, admin := openStore(t, address)
	is(t, admin.DropTable(t.Context()), nil)
	_, err := repo.Get(t.Context(), testKey)
	is(t, err, versa.ErrNoTable)
}

func TestContainerMadeAnew(t *testing.T) {
	address, repo, _ := scratch(t)
	lister, _ := openStore(t, address)
	for range 5 {
		must(repo.Put(t.Context(), testKey, []byte(`1`)))
	}
	must(lister.Get(t.Context(), testKey))
	_, admin := openStore(t, address)
	is(t, errors.Join(admin.DropTable(t.Context()), admin.CreateTable(t.Context())), nil)

	_, err := repo.Get(t.Context(), testKey)
	is(t, err, versa.ErrNotFound)
	equal(t, "records", len(must(lister.List(t.Context(), versa.Query{Partition: testKey.Partition})).Records), 0)
}

func TestDoctorPassesWhatCreateMade(t *testing.T) {
	_, _, s := scratch(t)
	findings := must(s.Examine(t.Context()))
	equal(t, "checks", len(findings), 6)
	for _, f := range findings {
		equal(t, f.Check+": "+f.Detail, f.Remedy, "")
	}
}

func TestBorrowedClient(t *testing.T) {
	_, own, s := scratch(t)
	client := must(s.own.connect(&azcosmos.ClientOptions{ClientOptions: policy.ClientOptions{Transport: s.own.pool}}))
	repo := must(New(t.Context(), client, s.config, versa.WithCreate()))
	version := must(own.Create(t.Context(), testKey, []byte(`1`)))
	must(repo.Commit(t.Context(), []versa.Op{versa.ReplaceOp(testKey, []byte(`2`), version), versa.CreateOp(otherKey, []byte(`3`))}))
	equal(t, "records", len(must(repo.List(t.Context(), versa.Query{Partition: testKey.Partition})).Records), 2)
	is(t, repo.Close(), nil)
	must(must(client.NewContainer(s.config.Database, s.config.Container)).Read(t.Context(), nil))
}
