package dynamo

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/versa-store/versa/driver"
)

const (
	inPartition = attrPK + " = :pk"
	inNamespace = "begins_with(" + attrPK + ", :namespace)"
	// inBounds includes the Range's To, because a key condition has no half-open form. rowsIn drops that row.
	inBounds = attrSK + " BETWEEN :low AND :high"
	isLive   = "attribute_exists(#value) AND (attribute_not_exists(" + attrExpiresAt + ") OR " + attrExpiresAt + " > :now)"

	maxExamined = 1 << 14 // more items than the service's page of 1 MB holds
)

// Scan does not push down r.Where: values are stored as text, and a filter would save no capacity.
func (s *store) Scan(ctx context.Context, r driver.Range) ([]driver.Row, string, error) {
	if r.AllPartitions {
		return s.scanTable(ctx, &r)
	}
	client := s.home
	if r.Eventual {
		client = s.nearest()
	}
	rows, next, err := s.query(ctx, client, &r)
	s.noteFailure(client, err)
	return rows, next, err
}

func (s *store) query(ctx context.Context, client *dynamodb.Client, r *driver.Range) (rows []driver.Row, next string, err error) {
	start, err := queryStart(r)
	if err != nil {
		return nil, "", err
	}
	f := newFilter(r)
	f.values[":pk"] = text(partitionKey(r.Namespace, r.Partition))
	if r.LiveAt != 0 {
		f.or(foreignToQuery)
	}
	out, err := send(ctx, client.Query, &dynamodb.QueryInput{
		TableName: &s.table, KeyConditionExpression: new(inPartition + " AND " + inBounds),
		FilterExpression: f.expression(), ExpressionAttributeNames: f.names, ExpressionAttributeValues: f.values,
		ExclusiveStartKey: start, ScanIndexForward: new(!r.Descending), Limit: new(int32(min(r.Limit, maxExamined))),
		ConsistentRead: new(!r.Eventual), ReturnConsumedCapacity: withCost,
	})
	if err != nil {
		return nil, "", err
	}
	reportCost(ctx, out.ConsumedCapacity)
	// The only last key outside the range is its far bound, where the query ends anyway.
	if last, ok := addressIn(out.LastEvaluatedKey).key(); ok && r.Holds(last) {
		next = last.Token()
	}
	rows, err = rowsIn(r, out.Items)
	return rows, next, err
}

// queryStart returns the key that a query begins after, or nil.
func queryStart(r *driver.Range) (item, error) {
	switch {
	case r.Token != "":
		key, err := driver.ParseKeyToken(*r)
		return addressOf(key).item(), err
	case r.Descending && r.To != "":
		return addressOf(driver.Key{Namespace: r.Namespace, Partition: r.Partition, Kind: r.Kind, ID: r.To}).item(), nil
	}
	return nil, nil
}

// scanTable keeps to the home region, since replicas need not scan in one order.
func (s *store) scanTable(ctx context.Context, r *driver.Range) ([]driver.Row, string, error) {
	at, err := s.tokenCipher.parseToken(r)
	if err != nil {
		return nil, "", err
	}
	out, err := send(ctx, s.home.Scan, s.scanInput(r, at))
	if err != nil {
		return nil, "", err
	}
	reportCost(ctx, out.ConsumedCapacity)
	rows, err := rowsIn(r, out.Items)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("scanning %s: %w", s.table, err)
	case out.ScannedCount == 0 && len(out.Items)+len(out.LastEvaluatedKey) == 0 && r.Token == "":
		return nil, "", s.checkKeysOfEmptyTable(ctx)
	case len(rows) > r.Limit:
		rows = rows[:r.Limit]
		return rows, s.tokenCipher.token(position{After: addressOf(rows[r.Limit-1].Key)}.past(rows)), nil
	case len(out.LastEvaluatedKey) == 0:
		return rows, "", nil
	}
	// The service's limit counts what the filter drops, so look further while pages come short.
	if at.After = addressIn(out.LastEvaluatedKey); len(rows) < r.Limit {
		at.Examine = min(2*max(at.Examine, r.Limit), maxExamined)
	}
	return rows, s.tokenCipher.token(at.past(rows)), nil
}

func (s *store) scanInput(r *driver.Range, at position) *dynamodb.ScanInput {
	f := newFilter(r)
	f.terms = append(f.terms, inBounds)
	if !r.AllNamespaces {
		f.terms, f.values[":namespace"] = append(f.terms, inNamespace), text(namespacePrefix(r.Namespace))
	}
	f.or(foreignToScan)
	in := &dynamodb.ScanInput{
		TableName: &s.table, Limit: new(int32(min(max(r.Limit, at.Examine), maxExamined))),
		FilterExpression: f.expression(), ExpressionAttributeNames: f.names, ExpressionAttributeValues: f.values,
		ConsistentRead: new(!r.Eventual), ReturnConsumedCapacity: withCost,
	}
	if at.After != (address{}) {
		in.ExclusiveStartKey = at.After.item()
	}
	return in
}

// A filter is the terms that the service tests after reading, with their placeholders and those of inBounds.
type filter struct {
	terms  []string
	names  map[string]string
	values item
}

func newFilter(r *driver.Range) *filter {
	high := afterKind(r.Kind)
	if r.To != "" {
		high = sortKey(r.Kind, r.To)
	}
	f := &filter{values: item{":low": text(sortKey(r.Kind, r.From)), ":high": text(high)}}
	if r.LiveAt != 0 {
		f.terms, f.names, f.values[":now"] = []string{isLive}, map[string]string{"#value": attrValue}, number(r.LiveAt)
	}
	return f
}

// or widens f to the items that pass other.
func (f *filter) or(other filter) {
	f.terms = []string{"(" + *f.expression() + ") OR " + *other.expression()}
	names := maps.Clone(other.names)
	maps.Copy(names, f.names)
	maps.Copy(f.values, other.values)
	f.names = names
}

func (f *filter) expression() *string {
	if len(f.terms) == 0 {
		return nil
	}
	return new(strings.Join(f.terms, " AND "))
}

// rowsIn returns the rows of those items that r selects. Any item that is not Versa's is an error.
func rowsIn(r *driver.Range, items []item) ([]driver.Row, error) {
	rows := make([]driver.Row, 0, len(items))
	for _, it := range items {
		row, err := keyedRowOf(it)
		if err != nil {
			return nil, err
		}
		if r.Holds(row.Key) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}
