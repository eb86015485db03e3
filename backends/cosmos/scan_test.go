package cosmos

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/versa-store/versa/driver"
)

func TestEmptyPagesResumeTheSameQuery(t *testing.T) {
	f := newFake(t)
	_, s := f.open(t)
	s.presence.confirm()
	d := newDocument(new(swapOf(testKey, "", "v1").Row), time.Now())
	d.ETag = "e"
	var queries, continuations []string
	page := func(next string, docs ...*document) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			f.change(func() {
				queries, continuations = append(queries, string(must(io.ReadAll(r.Body)))), append(continuations, r.Header.Get("x-ms-continuation"))
			})
			answer(200, `{"Documents":`+string(must(json.Marshal(docs)))+`}`, "x-ms-continuation", next)(w, r)
		}
	}
	f.next(page("one"), page("two", d), page("three"), page(""))
	r := driver.Range{Partition: "p", Limit: 5}
	var ids []string
	for _, r.LiveAt = range []driver.Micros{5e6, 9e6, 9e6, 1e6} {
		rows, next, err := s.Scan(t.Context(), r)
		is(t, err, nil)
		ids, r.Token = append(ids, idsOf(rows)...), next
	}
	equal(t, "rows", ids, []string{testKey.ID})
	equal(t, "last token", r.Token, "")
	equal(t, "continuations, of which the last left out rows that are now wanted", continuations, []string{"", "one", "", ""})
	equal(t, "the query after an empty page", queries[1], queries[0])
}

func TestContinuationThatTheServerRefuses(t *testing.T) {
	f := newFake(t)
	_, s := f.open(t)
	f.next(answer(400, ""))
	_, _, err := s.Scan(t.Context(), driver.Range{AllPartitions: true, Limit: 1, Token: `{"c":"mangled"}`})
	is(t, err, driver.ErrBadToken)
}
