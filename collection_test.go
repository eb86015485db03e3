package versa_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/versatest"
)

type profile struct {
	Name   string            `json:"name"`
	Age    int               `json:"age"`
	Note   string            `json:"note,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Score  float64           `json:"score,omitempty"`
}

// A shelf is a prefixed collection of profiles, with the repository beneath it.
type shelf struct {
	*versa.Collection[profile]
	t    *testing.T
	ctx  context.Context
	repo *versatest.Repository
}

var adaKey = versa.Key{Partition: "people", ID: "ada"}

func newShelf(t *testing.T, opts ...versa.Option) *shelf {
	repo := versatest.New(t, opts...)
	return &shelf{versa.NewCollection[profile](repo).Prefixed("p/"), t, t.Context(), repo}
}

// plant stores JSON as another program would.
func (s *shelf) plant(id, text string) versa.Version {
	return succeed(s.repo.Put(s.ctx, versa.Key{Partition: adaKey.Partition, ID: "p/" + id}, []byte(text)))
}

func (s *shelf) wantStored(id, want string) {
	s.t.Helper()
	rec, err := s.repo.Get(s.ctx, versa.Key{Partition: adaKey.Partition, ID: "p/" + id})
	if got := gjson.GetBytes(rec.Value, `@pretty:{"sortKeys":true}|@ugly`).Raw; got != want {
		s.t.Errorf("%s is stored as %s (%v), want %s", id, got, err, want)
	}
}

func (s *shelf) transact(fn func(versa.TxCollection[profile]) error, opts ...versa.WriteOption) error {
	return versa.Transact(s.ctx, s.repo, adaKey.Partition, func(tx *versa.Tx) error { return fn(s.In(tx)) }, opts...)
}

func onlyError[T any](_ T, err error) error { return err }

// profileEditors are all the ways to edit the record at adaKey.
var profileEditors = map[string]func(s *shelf, edit func(*profile), opts ...versa.WriteOption) error{
	"Update": func(s *shelf, edit func(*profile), opts ...versa.WriteOption) error {
		return onlyError(s.Update(s.ctx, adaKey, func(p *profile) error { edit(p); return nil }, opts...))
	},
	"Replace": afterGet(func(s *shelf, item versa.Item[profile], opts []versa.WriteOption) error {
		return onlyError(s.Replace(s.ctx, item, opts...))
	}),
	"Replace of an Item made by hand": afterGet(func(s *shelf, item versa.Item[profile], opts []versa.WriteOption) error {
		return onlyError(s.Replace(s.ctx, versa.Item[profile]{Key: item.Key, Value: item.Value, Version: item.Version}, opts...))
	}),
	"Save": afterGet(func(s *shelf, item versa.Item[profile], opts []versa.WriteOption) error {
		return onlyError(s.Save(s.ctx, item, item.Value, nil, opts...))
	}),
	"Commit": afterGet(func(s *shelf, item versa.Item[profile], opts []versa.WriteOption) error {
		return onlyError(s.repo.Commit(s.ctx, []versa.Op{s.ReplaceOp(item)}, opts...))
	}),
	"Update in a Tx": func(s *shelf, edit func(*profile), opts ...versa.WriteOption) error {
		return s.transact(func(tx versa.TxCollection[profile]) error {
			return tx.Update("ada", func(p *profile) error { edit(p); return nil })
		}, opts...)
	},
	"Replace in a Tx": func(s *shelf, edit func(*profile), opts ...versa.WriteOption) error {
		return s.transact(func(tx versa.TxCollection[profile]) error {
			p, _ := tx.Get("ada") // a failure dooms the run
			edit(&p)
			return tx.Replace("ada", p)
		}, opts...)
	},
}

func afterGet(write func(*shelf, versa.Item[profile], []versa.WriteOption) error) func(*shelf, func(*profile), ...versa.WriteOption) error {
	return func(s *shelf, edit func(*profile), opts ...versa.WriteOption) error {
		item, err := s.Get(s.ctx, adaKey)
		if err != nil {
			return err
		}
		edit(&item.Value)
		return write(s, item, opts)
	}
}

func forEachEditor(t *testing.T, test func(s *shelf, write func(func(*profile), ...versa.WriteOption) error)) {
	for name, editor := range profileEditors {
		t.Run(name, func(t *testing.T) {
			s := newShelf(t)
			test(s, func(edit func(*profile), opts ...versa.WriteOption) error { return editor(s, edit, opts...) })
		})
	}
}

func TestEveryEditKeepsUnknownMembers(t *testing.T) {
	forEachEditor(t, func(s *shelf, write func(func(*profile), ...versa.WriteOption) error) {
		s.plant("ada", `{"NAME":"Ada","note":"n","labels":{"a":"1","b":"2"},"new":9007199254740993}`)
		wantError(s.t, write(func(p *profile) { p.Name, p.Note = "<Ada>", ""; delete(p.Labels, "a") }), nil)
		s.wantStored("ada", `{"age":0,"labels":{"b":"2"},"name":"<Ada>","new":9007199254740993}`)
	})
}

func TestEveryEditTakesExpiryAndIdempotency(t *testing.T) {
	forEachEditor(t, func(s *shelf, write func(func(*profile), ...versa.WriteOption) error) {
		s.plant("ada", `{}`)
		for range 2 {
			wantError(s.t, write(func(p *profile) { p.Age++ }, versa.IdempotencyKey("birthday"), versa.TTL(time.Hour)), nil)
		}
		wantError(s.t, write(func(p *profile) { p.Name = "Ada" }), nil)
		s.wantStored("ada", `{"age":1,"name":"Ada"}`)
		s.repo.Advance(time.Hour)
		wantError(s.t, write(func(*profile) {}), versa.ErrNotFound)
	})
}

func TestEveryEditRefusesWhatDoesNotEncodeOrDecode(t *testing.T) {
	forEachEditor(t, func(s *shelf, write func(func(*profile), ...versa.WriteOption) error) {
		s.plant("ada", `{}`)
		err := write(func(p *profile) { p.Score = math.NaN() })
		if !errors.Is(err, versa.ErrInvalid) || !strings.Contains(err.Error(), "NaN") || !strings.Contains(err.Error(), "p/ada") {
			s.t.Errorf("got %v, want ErrInvalid with the key and the cause", err)
		}
		s.wantStored("ada", `{}`)

		s.plant("ada", `{"age":"old"}`)
		err = write(func(*profile) {})
		if !errors.Is(err, versa.ErrDecode) || !strings.Contains(err.Error(), `"people"/"p/ada"`) {
			s.t.Errorf("got %v, want ErrDecode with the key", err)
		}
		s.wantStored("ada", `{"age":"old"}`)
	})
}

func TestCollectionCreatePutAndDelete(t *testing.T) {
	s := newShelf(t)
	big := profile{Name: strings.Repeat("<", 340<<10), Age: 9007199254740993}
	version := succeed(s.Create(s.ctx, adaKey, big))
	wantError(t, onlyError(s.Create(s.ctx, adaKey, big)), versa.ErrExists)
	if item := succeed(s.Get(s.ctx, adaKey)); item.Key != adaKey || item.Version != version || !reflect.DeepEqual(item.Value, big) {
		t.Errorf("got %v at %v with the age %d", item.Key, item.Version, item.Value.Age)
	}
	s.plant("ada", `{"new":1}`)
	wantError(t, s.Delete(s.ctx, adaKey, version), versa.ErrConflict)
	version = succeed(s.Put(s.ctx, adaKey, profile{}))
	s.wantStored("ada", `{"age":0,"name":""}`)
	wantError(t, s.Delete(s.ctx, adaKey, version), nil)
	s.plant("ada", `[]`)
	wantError(t, s.DeleteAny(s.ctx, adaKey), nil)
	wantError(t, onlyError(s.Get(s.ctx, adaKey)), versa.ErrNotFound)
	wantError(t, onlyError(s.Put(s.ctx, versa.Key{Partition: "people"}, profile{})), versa.ErrInvalid)
}

func TestCollectionReplaceNeedsTheLiveVersion(t *testing.T) {
	s := newShelf(t)
	s.plant("ada", `{}`)
	item := succeed(s.Get(s.ctx, adaKey))
	live := s.plant("ada", `{"new":1}`)
	wantError(t, onlyError(s.Replace(s.ctx, item)), versa.ErrConflict)
	for version, want := range map[versa.Version]error{item.Version: versa.ErrConflict, "": versa.ErrInvalid, "mangled": versa.ErrInvalid} {
		wantError(t, onlyError(s.Replace(s.ctx, versa.Item[profile]{Key: adaKey, Version: version})), want)
	}

	item.Version = live // not the version that it was read at
	wantError(t, onlyError(s.repo.Commit(s.ctx, []versa.Op{s.ReplaceOp(item)})), versa.ErrInvalid)
	first := succeed(s.Replace(s.ctx, item, versa.IdempotencyKey("k")))
	s.wantStored("ada", `{"age":0,"name":"","new":1}`)
	wantError(t, s.DeleteAny(s.ctx, adaKey), nil)
	if again := succeed(s.Replace(s.ctx, item, versa.IdempotencyKey("k"))); again != first {
		t.Errorf("the repeat returned %v, want %v", again, first)
	}
}

func TestCollectionUpdateReturnsWhatIsStored(t *testing.T) {
	s := newShelf(t)
	age := func(result error, opts ...versa.WriteOption) (versa.Item[profile], error) {
		return s.Upsert(s.ctx, adaKey, func(p *profile, _ versa.Version) error { p.Age++; return result }, opts...)
	}
	once := versa.IdempotencyKey("once")
	ages := []int{succeed(age(nil, once)).Value.Age, succeed(age(nil)).Value.Age, succeed(age(nil, once)).Value.Age, succeed(age(versa.SkipWrite)).Value.Age}
	if want := []int{1, 2, 1, 2}; !slices.Equal(ages, want) {
		t.Errorf("got the ages %v, want %v", ages, want)
	}
	wantError(t, onlyError(age(context.Canceled)), context.Canceled)
	if item := succeed(age(versa.DeleteRecord)); item.Key != adaKey || item.Version != "" || item.Value.Age != 0 {
		t.Errorf("after a delete, got %+v", item)
	}
	wantError(t, onlyError(s.Update(s.ctx, adaKey, nil)), versa.ErrInvalid)
}

func TestConcurrentUpsertsAllCount(t *testing.T) {
	s := newShelf(t, versa.WithMerging(true))
	ages := make([]int, 64)
	var wg sync.WaitGroup
	for i := range ages {
		wg.Go(func() {
			ages[i] = succeed(s.Upsert(s.ctx, adaKey, func(p *profile, _ versa.Version) error { p.Age++; return nil })).Value.Age
		})
	}
	wg.Wait()
	if slices.Sort(ages); len(slices.Compact(ages)) != 64 {
		t.Errorf("the callers saw the ages %v, want each of 1 to 64", ages)
	}
	s.wantStored("ada", `{"age":64,"name":""}`)
}

func TestCollectionListsOnlyItsPrefix(t *testing.T) {
	s := newShelf(t)
	for _, id := range []string{"p/", "p", "p0", "q/a"} {
		succeed(s.repo.Put(s.ctx, versa.Key{Partition: "people", ID: id}, []byte(`"not a profile"`)))
	}
	for age, id := range []string{"a", "b", "ba", "c"} {
		s.plant(id, fmt.Sprintf(`{"age":%d}`, age))
	}
	for want, q := range map[string]versa.Query{
		"a b ba c": {}, "c ba b a": {Descending: true}, "b ba": {Prefix: "b"}, "ba c": {From: "ba"}, "a b": {To: "ba"},
		"c": {Where: []versa.Filter{versa.Where("age", ">", 2)}},
	} {
		q.Partition, q.PageSize = "people", 1
		var iterated, paged []string
		for item, err := range s.All(s.ctx, q) {
			iterated = append(iterated, succeed(item, err).Key.ID)
		}
		for more := true; more; more = q.Cursor != "" {
			page := succeed(s.List(s.ctx, q))
			paged, q.Cursor = append(paged, page.Items[0].Key.ID), page.Next
		}
		if strings.Join(iterated, " ") != want || !slices.Equal(paged, iterated) {
			t.Errorf("got %q and %q, want %q", iterated, paged, want)
		}
	}
	items := succeed(s.GetMany(s.ctx, []versa.Key{{Partition: "people", ID: "c"}, adaKey, {Partition: "people", ID: "b"}}))
	if len(items) != 2 || items[0].Value.Age != 3 || items[1].Key.ID != "b" {
		t.Errorf("GetMany gave %+v", items)
	}
}

func TestAllGoesOnPastARecordThatDoesNotDecode(t *testing.T) {
	s := newShelf(t)
	s.plant("a", `[]`)
	s.plant("b", `{}`)
	q, got := versa.Query{Partition: "people"}, map[string]bool{}
	for item, err := range s.All(s.ctx, q) {
		got[item.Key.ID] = errors.Is(err, versa.ErrDecode)
	}
	if want := map[string]bool{"a": true, "b": false}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	wantError(t, onlyError(s.List(s.ctx, q)), versa.ErrDecode)
}

// plantMixed stores a to f, of which a, c and d do not decode.
func (s *shelf) plantMixed() {
	for id, text := range map[string]string{"a": `[]`, "b": `{}`, "c": `{"age":"old"}`, "d": `1`, "e": `{}`, "f": `{}`} {
		s.plant(id, text)
	}
}

func itemIDs(items []versa.Item[profile]) (ids string) {
	for _, item := range items {
		ids += item.Key.ID
	}
	return ids
}

// undecodedIDs returns the IDs that err lists as left out.
func undecodedIDs(err error) (ids string) {
	if e, ok := errors.AsType[*versa.DecodeError](err); ok && errors.Is(err, versa.ErrDecode) {
		for _, key := range e.Keys {
			ids += key.ID
		}
	}
	return ids
}

func TestListReturnsTheGoodItemsAndTheCursorBesideErrDecode(t *testing.T) {
	s := newShelf(t)
	s.plantMixed()
	q := versa.Query{Partition: "people", PageSize: 2}
	for i, want := range []struct{ good, bad string }{{"b", "a"}, {"", "cd"}, {"ef", ""}} {
		page, err := s.List(s.ctx, q)
		if itemIDs(page.Items) != want.good || undecodedIDs(err) != want.bad || (err == nil) != (want.bad == "") || (page.Next == "") != (i == 2) {
			t.Fatalf("page %d has %q, the cursor %q and the error %v; want %+v", i, itemIDs(page.Items), page.Next, err, want)
		}
		q.Cursor = page.Next
	}
}

func TestGetManyReturnsTheGoodItemsBesideErrDecode(t *testing.T) {
	s := newShelf(t)
	s.plantMixed()
	ids := []string{"f", "d", "absent", "b", "a"}
	var keys []versa.Key
	for _, id := range ids {
		keys = append(keys, versa.Key{Partition: "people", ID: id})
	}
	check := func(items []versa.Item[profile], err error) {
		t.Helper()
		if itemIDs(items) != "fb" || undecodedIDs(err) != "da" {
			t.Errorf("got %q and %v", itemIDs(items), err)
		}
	}
	check(s.GetMany(s.ctx, keys))
	wantError(t, s.transact(func(tx versa.TxCollection[profile]) error { check(tx.GetMany(ids...)); return nil }), versa.ErrDecode)
}

func TestErrDecodeOfManyRecordsStaysShortAndKeepsKeysOutOfLogs(t *testing.T) {
	s := newShelf(t)
	for i := range 50 {
		s.plant(fmt.Sprintf("secret%02d", i), `[]`)
	}
	_, err := s.List(s.ctx, versa.Query{Partition: "people"})
	if text := err.Error(); !strings.Contains(text, `"p/secret00"`) || !strings.Contains(text, `"p/secret04"`) || !strings.HasSuffix(text, "and 45 more") {
		t.Errorf("the message is %s", text)
	}
	list, _ := errors.AsType[*versa.DecodeError](err)
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); !ok || len(list.Keys) != 50 {
		t.Errorf("the cause or some keys are lost from %v", err)
	}
	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Error("failed", "err", err, "list", list, "wrapped", versa.Redact(fmt.Errorf("listing: %w", err)))
	if strings.Contains(log.String(), "secret") {
		t.Errorf("the log has a key: %s", &log)
	}
}

func TestACollectionRefusesAFilterOnAGoName(t *testing.T) {
	s := newShelf(t)
	q := versa.Query{Partition: "people", Where: []versa.Filter{versa.Where("name", "=", "Ada"), versa.Where("Age", ">", 1)}}
	errs := []error{onlyError(s.List(s.ctx, q))}
	for _, err := range s.All(s.ctx, q) {
		errs = append(errs, err)
	}
	if len(errs) != 2 {
		t.Fatalf("List and All gave %v", errs)
	}
	for _, err := range errs {
		if !errors.Is(err, versa.ErrInvalid) || !strings.Contains(err.Error(), `versa: list "people"`) || !strings.Contains(err.Error(), `did you mean "age"?`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestACollectionFiltersOnAMemberThatItsTypeDoesNotKnow(t *testing.T) {
	s := newShelf(t)
	s.plant("a", `{"plan":"gold","labels":{"example.com/tier":"1"}}`)
	s.plant("b", `{"labels":{"example.com/tier":"1"}}`)
	s.plant("c", `{"plan":"gold"}`)
	where := []versa.Filter{versa.Where("plan", "=", "gold"), versa.Where(versa.Path("labels", "example.com/tier"), "=", "1")}
	if got := itemIDs(succeed(s.List(s.ctx, versa.Query{Partition: "people", Where: where})).Items); got != "a" {
		t.Errorf("got %q", got)
	}
}

func TestCollectionOps(t *testing.T) {
	s := newShelf(t)
	key := func(id string) versa.Key { return versa.Key{Partition: "people", ID: id} }
	checked, deleted := s.plant("checked", `{}`), s.plant("deleted", `{}`)
	s.plant("any", `{}`)
	succeed(s.repo.Commit(s.ctx, []versa.Op{
		s.CreateOp(key("created"), profile{Age: 1}), s.PutOp(key("put"), profile{Age: 2}),
		s.CheckOp(key("checked"), checked), s.CheckAbsentOp(key("absent")),
		s.DeleteOp(key("deleted"), deleted), s.DeleteAnyOp(key("any")),
	}))
	s.wantStored("created", `{"age":1,"name":""}`)
	s.wantStored("put", `{"age":2,"name":""}`)
	s.wantStored("deleted", "")
	s.wantStored("any", "")
	_, err := s.repo.Commit(s.ctx, []versa.Op{s.DeleteAnyOp(key("put")), s.CheckAbsentOp(key("created"))})
	if e, ok := errors.AsType[*versa.Error](err); !ok || e.Index != 1 || !errors.Is(err, versa.ErrExists) {
		t.Errorf("got %v, want ErrExists at index 1", err)
	}
}

func TestCollectionInATransaction(t *testing.T) {
	s := newShelf(t)
	s.plant("gone", `{}`)
	older := func(p *profile) error { p.Age++; return nil }
	wantError(t, s.transact(func(tx versa.TxCollection[profile]) error {
		wantError(t, tx.Update("new", older), versa.ErrNotFound)
		err := errors.Join(tx.Upsert("new", older), tx.Upsert("new", older), tx.Create("a", profile{}), tx.Put("b", profile{}), tx.Delete("b"),
			tx.Update("a", func(p *profile) error { p.Age = 9; return versa.SkipWrite }),
			tx.Update("gone", func(*profile) error { return versa.DeleteRecord }))
		if items := succeed(tx.GetMany("new", "b", "gone")); len(items) != 1 || items[0].Key.ID != "new" || items[0].Value.Age != 2 {
			t.Errorf("the transaction sees %+v", items)
		}
		return err
	}), nil)
	s.wantStored("new", `{"age":2,"name":""}`)
	s.wantStored("a", `{"age":0,"name":""}`)
	s.wantStored("gone", "")
}

func TestAnIgnoredFailureDoomsATypedTransaction(t *testing.T) {
	s := newShelf(t)
	s.plant("bad", `[]`)
	for name, c := range map[string]struct {
		step func(*versa.Tx)
		want error
	}{
		"encoding":           {func(tx *versa.Tx) { _ = s.In(tx).Put("a", profile{Score: math.Inf(1)}) }, versa.ErrInvalid},
		"decoding":           {func(tx *versa.Tx) { _, _ = s.In(tx).GetMany("bad") }, versa.ErrDecode},
		"another namespace":  {func(tx *versa.Tx) { _ = s.On(versa.Namespace(s.repo, "n")).In(tx).Put("a", profile{}) }, versa.ErrInvalid},
		"another repository": {func(tx *versa.Tx) { _ = newShelf(t).In(tx).Put("a", profile{}) }, versa.ErrInvalid},
	} {
		err := versa.Transact(s.ctx, s.repo, "people", func(tx *versa.Tx) error {
			_ = s.In(tx).Put("ada", profile{})
			c.step(tx)
			return nil
		})
		if s.wantStored("ada", ""); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestCollectionLoad(t *testing.T) {
	s := newShelf(t)
	values := map[versa.Key]profile{}
	for i := range 100 {
		values[versa.Key{Partition: "people", ID: fmt.Sprint(i)}] = profile{Age: i}
	}
	if n := succeed(s.Load(s.ctx, maps.All(values), nil, versa.TTL(time.Hour))); n != 100 {
		t.Errorf("loaded %d, want 100", n)
	}
	s.wantStored("42", `{"age":42,"name":""}`)
	s.repo.Advance(time.Hour)
	s.wantStored("42", "")
	wantError(t, onlyError(s.Load(s.ctx, maps.All(values), nil, versa.IdempotencyKey("k"))), versa.ErrInvalid)
	values[adaKey] = profile{Score: math.NaN()}
	wantError(t, onlyError(s.Load(s.ctx, maps.All(values), nil)), versa.ErrInvalid)
}

// A watcher is a wrapper of the kind that users write.
type watcher struct {
	versa.Repository
	calls []string
}

func (w *watcher) Get(ctx context.Context, key versa.Key, opts ...versa.ReadOption) (versa.Record, error) {
	w.calls = append(w.calls, "Get")
	return w.Repository.Get(ctx, key, opts...)
}

func (w *watcher) Replace(ctx context.Context, key versa.Key, value []byte, expected versa.Version, opts ...versa.WriteOption) (versa.Version, error) {
	w.calls = append(w.calls, "Replace")
	return w.Repository.Replace(ctx, key, value, expected, opts...)
}

func TestAWrapperSeesTheCallsAndReplaceReadsOnlyIfItMust(t *testing.T) {
	s := newShelf(t)
	s.plant("ada", `{}`)
	w := &watcher{Repository: s.repo}
	item := succeed(s.On(w).Get(s.ctx, adaKey))
	item.Version = succeed(s.On(w).Replace(s.ctx, item))
	succeed(s.On(w).Replace(s.ctx, item))
	if want := []string{"Get", "Replace", "Get", "Replace"}; !slices.Equal(w.calls, want) {
		t.Errorf("got %v, want %v", w.calls, want)
	}
}
