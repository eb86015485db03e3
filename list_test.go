package versa_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
)

func TestASelectiveListingAcrossPartitionsTakesFewRequests(t *testing.T) {
	repo := succeed(versa.Open(t.Context(), "memory:"))
	for n := range 5000 {
		succeed(repo.Create(t.Context(), keyAt(n), []byte(`{"n":`+strconv.Itoa(n)+`}`)))
	}
	before, found := versa.StatsOf(repo).Requests, 0
	q := versa.Query{AllPartitions: true, PageSize: 1, Where: []versa.Filter{versa.Where("n", "in", []int{3000, 3001, 3002})}}
	for _, err := range versa.All(t.Context(), repo, q) {
		wantError(t, err, nil)
		found++
	}
	if requests := versa.StatsOf(repo).Requests - before; found != 3 || requests > 40 {
		t.Errorf("found %d in %d requests", found, requests)
	}
}

// An earlyStopper ends its first scan one row short.
type earlyStopper struct {
	driver.Store
	limits []int
}

func (s *earlyStopper) Scan(ctx context.Context, r driver.Range) ([]driver.Row, string, error) {
	if s.limits = append(s.limits, r.Limit); len(s.limits) == 1 {
		r.Limit--
	}
	return s.Store.Scan(ctx, r)
}

func TestAShortScanIsFollowedByOneForWhatIsMissing(t *testing.T) {
	store := &earlyStopper{Store: memory.NewStore()}
	repo := succeed(versa.New(t.Context(), store))
	for n := range 100 {
		succeed(repo.Create(t.Context(), versa.Key{Partition: "p", ID: strconv.Itoa(n)}, []byte(`{}`)))
	}
	page := succeed(repo.List(t.Context(), versa.Query{Partition: "p", PageSize: 20}))
	if len(page.Records) != 20 || page.Next == "" || !slices.Equal(store.limits, []int{21, 1}) {
		t.Errorf("%d records and the cursor %q, from scans of %v", len(page.Records), page.Next, store.limits)
	}
}
