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
	_, err := send(ctx, s.home.Scan, &dynamodb.ScanInput{
		TableName: &s.table, ExclusiveStartKey: addressOf(driver.Key{Partition: "p", ID: "a"}).item(),
		Limit: new(int32(1)), ReturnConsumedCapacity: withCost,
	})
	return err
}

// checkItems fails if an item is not Versa's. It examines the whole table, or else a sample from its beginning.
func (s *store) checkItems(ctx context.Context, wholeTable bool) error {
	r := &driver.Range{Limit: sampleItems}
	for in := s.scanInput(r, looksForeign, position{}); ; {
		out, err := manage(ctx, s.home.Scan, in)
		if err != nil {
			return err
		}
		if _, err := rowsIn(r, out.Items); err != nil || !wholeTable || len(out.LastEvaluatedKey) == 0 {
			return err
		}
		in.ExclusiveStartKey = out.LastEvaluatedKey
	}
}
