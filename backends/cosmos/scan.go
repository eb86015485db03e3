package cosmos

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

const maxTokenBytes = 16 << 10

// A position is a scan token. Within a partition, a scan resumes after the last
// ID seen. Across partitions, and after an empty page, only the server knows
// where it stopped. Either way the query itself keeps to the Range.
type position struct {
	After        string        `json:"a,omitempty"`
	Continuation string        `json:"c,omitempty"`
	LiveAt       driver.Micros `json:"t,omitempty"` // of the query that Continuation belongs to
}

func (s *store) Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error) {
	at, err := positionIn(&r)
	if err != nil {
		return nil, "", err
	}
	q := queryFor(&r, at)
	items, err := s.nextPage(ctx, q)
	if err != nil {
		return nil, "", err
	}
	for i := range items {
		if r.Holds(items[i].row.Key) {
			rows = append(rows, items[i].row)
		}
	}
	if at.Continuation = q.continuation; at.Continuation == "" {
		return rows, "", nil
	}
	if !r.AllPartitions && len(rows) > 0 {
		at = position{After: rows[len(rows)-1].Key.ID}
	}
	token, err := json.Marshal(at)
	return rows, string(token), err
}

func positionIn(r *driver.Range) (at position, err error) {
	if r.Token != "" && (len(r.Token) > maxTokenBytes || json.Unmarshal([]byte(r.Token), &at) != nil || !at.fits(r)) {
		return at, retry.Mark(driver.ErrBadToken, retry.Permanent)
	}
	switch {
	case r.AllPartitions:
		at.LiveAt = 0 // a continuation fixes the query, and a later page may have an earlier LiveAt
	case at.Continuation == "" || at.LiveAt > r.LiveAt:
		at.Continuation, at.LiveAt = "", r.LiveAt
	}
	return at, nil
}

func (p position) fits(r *driver.Range) bool {
	switch {
	case strings.ContainsFunc(p.Continuation, func(c rune) bool { return c < ' ' || c > '~' }):
		return false // it goes into a header
	case p.After == "":
		return p.Continuation != ""
	}
	return !r.AllPartitions && r.Holds(driver.Key{Namespace: r.Namespace, Partition: r.Partition, Kind: r.Kind, ID: p.After})
}

func queryFor(r *driver.Range, at position) *query {
	q := &query{limit: r.Limit, eventual: r.Eventual, continuation: at.Continuation}
	end := sortOf(r.Kind+1, "")
	if r.To != "" {
		end = sortOf(r.Kind, r.To)
	}
	q.where("c.sort >= "+q.param(sortOf(r.Kind, r.From)), "c.sort < "+q.param(end))
	switch {
	case !r.AllPartitions:
		q.inOrder(r, at.After)
	case !r.AllNamespaces:
		q.where("STARTSWITH(c.pk, " + q.param(partitionOf(driver.Key{Namespace: r.Namespace})) + ")")
	}
	if at.LiveAt != 0 {
		q.where("c.liveUntil >= " + q.param(secondsAfter(at.LiveAt)))
	}
	q.filter(r.Where)
	if r.AllPartitions {
		q.conditions = []string{isForeign + " OR (" + strings.Join(q.conditions, " AND ") + ")"}
	}
	return q
}

func (q *query) inOrder(r *driver.Range, after string) {
	q.partition = partitionOf(driver.Key{Namespace: r.Namespace, Partition: r.Partition})
	q.where("c.pk = " + q.param(q.partition))
	direction, beyond := "ASC", "c.sort > "
	if r.Descending {
		direction, beyond = "DESC", "c.sort < "
	}
	if q.orderBy = " ORDER BY c.sort " + direction; after != "" {
		q.where(beyond + q.param(sortOf(r.Kind, after)))
	}
}
