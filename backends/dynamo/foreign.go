package dynamo

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/versa-store/versa/driver"
)

// This file tells Versa's table from another program's.

const (
	tableKeys = "the partition key pk and the sort key sk, both strings"
	ownTable  = "give Versa a table of its own"

	// sampleItems is how many items are examined where reading a whole table would cost too much.
	sampleItems = 1000

	hasOurAttributes = "attribute_type(#format, :N) AND attribute_type(#version, :S)"
	hasOurKeys       = "contains(pk, :slash) AND (begins_with(sk, :record) OR begins_with(sk, :receipt) OR begins_with(sk, :note))"
)

// These filters pass the items that do not look like Versa's, for keyedRowOf to
// judge. That of a query may not name the keys.
var (
	foreignToQuery = filter{
		terms:  []string{"NOT (" + hasOurAttributes + ")"},
		names:  map[string]string{"#format": attrFormat, "#version": attrVersion},
		values: item{":N": text("N"), ":S": text("S")},
	}
	foreignToScan = filter{
		terms: []string{"NOT (" + hasOurAttributes + " AND " + hasOurKeys + ")"},
		names: foreignToQuery.names,
		values: item{
			":N": text("N"), ":S": text("S"), ":slash": text("/"),
			":record": text(sortKey(driver.Record, "")), ":receipt": text(sortKey(driver.Receipt, "")), ":note": text(sortKey(driver.Note, "")),
		},
	}
)

var errOtherKeys = errors.New("the table does not have " + tableKeys + "; " + ownTable)

// keyedRowOf returns the row in an item that a scan found, with its key.
func keyedRowOf(it item) (driver.Row, error) {
	at := addressIn(it)
	if at.PK == "" || at.SK == "" {
		return driver.Row{}, permanent(errOtherKeys)
	}
	key, ok := at.key()
	if !ok {
		return driver.Row{}, foreignItem(attrPK + " or " + attrSK)
	}
	row, err := rowOf(it)
	row.Key = key
	return row, err
}

// checkKeysOfEmptyTable has the service test a starting key against the table's
// schema, which needs no permission beyond that of the scan.
func (s *store) checkKeysOfEmptyTable(ctx context.Context) error {
	out, err := send(ctx, s.home.Scan, &dynamodb.ScanInput{
		TableName: &s.table, ExclusiveStartKey: addressOf(driver.Key{Partition: "p", ID: "a"}).item(),
		Limit: new(int32(1)), ReturnConsumedCapacity: withCost,
	})
	if err == nil {
		reportCost(ctx, out.ConsumedCapacity)
	}
	return err
}

// checkSample fails if one of the table's first items is not Versa's.
func (s *store) checkSample(ctx context.Context) error {
	_, err := s.checkPage(ctx, nil)
	return err
}

// checkEveryItem fails if any item is not Versa's.
func (s *store) checkEveryItem(ctx context.Context) error {
	next, err := s.checkPage(ctx, nil)
	for err == nil && len(next) > 0 {
		next, err = s.checkPage(ctx, next)
	}
	return err
}

func (s *store) checkPage(ctx context.Context, after item) (next item, err error) {
	out, err := manage(ctx, s.home.Scan, &dynamodb.ScanInput{
		TableName: &s.table, ExclusiveStartKey: after, Limit: new(int32(sampleItems)), ConsistentRead: new(true),
		FilterExpression: foreignToScan.expression(), ExpressionAttributeNames: foreignToScan.names, ExpressionAttributeValues: foreignToScan.values,
	})
	if err != nil {
		return nil, err
	}
	for _, it := range out.Items {
		if _, err := keyedRowOf(it); err != nil {
			return nil, err
		}
	}
	return out.LastEvaluatedKey, nil
}
