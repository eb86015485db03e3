package cosmos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A query selects whole documents, a page at a time.
type query struct {
	partition    string // empty: all
	conditions   []string
	params       []azcosmos.QueryParameter
	orderBy      string
	limit        int
	eventual     bool
	continuation string // the server's; good only for the same text and parameters
}

// param returns the placeholder for a JSON scalar.
func (q *query) param(value any) string {
	name := "@p" + strconv.Itoa(len(q.params))
	q.params = append(q.params, azcosmos.QueryParameter{Name: name, Value: value})
	return name
}

func (q *query) where(conditions ...string) { q.conditions = append(q.conditions, conditions...) }

func in(field string, placeholders []string) string {
	return field + " IN (" + strings.Join(placeholders, ", ") + ")"
}

func (q *query) text() string {
	return "SELECT * FROM c WHERE " + strings.Join(q.conditions, " AND ") + q.orderBy
}

// forEach visits the items of all of a query's pages.
func (s *store) forEach(ctx context.Context, q *query, visit func(item)) error {
	for {
		page, err := s.nextPage(ctx, q)
		for _, found := range page {
			visit(found)
		}
		if err != nil || q.continuation == "" {
			return err
		}
	}
}

// nextPage returns a page, perhaps empty, and sets the continuation, which is empty after the last.
func (s *store) nextPage(ctx context.Context, q *query) ([]item, error) {
	known, level := s.consistency(q.eventual)
	r := s.send(ctx, q.eventual, q.request(s.container, known, level))
	switch {
	case known.missedBy(r):
		// The core will retry. The primary's token corrects ours, in case that is of a container since recreated.
		return nil, cmp.Or(s.pingPrimary(ctx, q.partition), retry.Mark(errReplicaBehind, retry.NotApplied))
	case r.Code == http.StatusBadRequest && q.continuation != "":
		return nil, retry.Mark(driver.ErrBadToken, retry.Permanent)
	case r.err != nil:
		return nil, r.err
	}
	q.continuation = r.header.Get("x-ms-continuation")
	items, err := s.itemsIn(r)
	if len(items) == 0 {
		err = cmp.Or(s.confirmContainer(ctx, q.eventual), err) // a wrong partition key is the more useful error
	}
	return items, err
}

func (q *query) request(container *azcosmos.ContainerClient, known snapshot, level *azcosmos.ConsistencyLevel) request {
	partition := azcosmos.NewPartitionKey()
	if q.partition != "" {
		partition = azcosmos.NewPartitionKeyString(q.partition)
	}
	options := &azcosmos.QueryOptions{
		QueryParameters: q.params, PageSizeHint: int32(q.limit), SessionToken: known.header(), ConsistencyLevel: level,
		ResponseContinuationTokenLimitInKB: 1, // it ends up in a cursor
	}
	if q.continuation != "" {
		options.ContinuationToken = new(q.continuation)
	}
	pager := container.NewQueryItemsPager(q.text(), partition, options)
	return func(ctx context.Context) (*http.Response, error) {
		page, err := pager.NextPage(ctx)
		return page.RawResponse, err
	}
}

// itemsIn reads a page as it came. The SDK's own items have been encoded again, and may be six times as long.
func (s *store) itemsIn(r reply) (items []item, err error) {
	var page struct{ Documents []json.RawMessage }
	if err := json.Unmarshal(r.Body, &page); err != nil {
		return nil, fmt.Errorf("reading a page of a query: %w", err)
	}
	items = make([]item, len(page.Documents))
	for i, text := range page.Documents {
		if items[i], err = decodeItem(text); err != nil {
			return nil, fmt.Errorf("querying %s: %w", s.config.Container, err)
		}
		s.seen.Add(items[i].row.Key, items[i].state)
	}
	return items, nil
}
