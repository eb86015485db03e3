package dynamo

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// The waits before asking for the rest of a batch are short, so that even one
// key a reply completes within an attempt.
const (
	firstBatchWait = 2 * time.Millisecond
	maxBatchWait   = 32 * time.Millisecond
)

var errNoneProcessed = errors.New("DynamoDB read none of the keys in a batch; the table may need more capacity")

func (s *store) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	return s.read(ctx, keys, false)
}

func (s *store) ReadEventual(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	return s.read(ctx, keys, true)
}

func (s *store) read(ctx context.Context, keys []driver.Key, eventual bool) ([]driver.Row, error) {
	wanted := make([]item, len(keys))
	for i, key := range keys {
		wanted[i] = addressOf(key).item()
	}
	client := s.readClient(eventual)
	found, err := s.getItems(ctx, client, wanted, !eventual)
	if err != nil {
		s.noteFailure(client, err)
		return nil, err
	}
	rows := make([]driver.Row, len(keys))
	for i := range wanted {
		if rows[i], err = rowOf(found[addressIn(wanted[i])]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// getItems asks again for the keys that a batch's reply left out, for its size or
// the table's capacity, as long as each reply answers for at least one.
func (s *store) getItems(ctx context.Context, client *dynamodb.Client, keys []item, consistent bool) (map[address]item, error) {
	if len(keys) == 1 {
		out, err := send(ctx, client.GetItem, &dynamodb.GetItemInput{
			TableName: &s.table, Key: keys[0], ConsistentRead: &consistent, ReturnConsumedCapacity: withCost,
		})
		if err != nil {
			return nil, err
		}
		return map[address]item{addressIn(keys[0]): out.Item}, nil
	}
	found := make(map[address]item, len(keys))
	for wait := firstBatchWait; ; wait = min(2*wait, maxBatchWait) {
		out, err := send(ctx, client.BatchGetItem, &dynamodb.BatchGetItemInput{
			RequestItems:           map[string]types.KeysAndAttributes{s.table: {Keys: keys, ConsistentRead: &consistent}},
			ReturnConsumedCapacity: withCost,
		})
		if err != nil {
			return nil, err
		}
		for _, it := range out.Responses[s.table] {
			found[addressIn(it)] = it
		}
		asked := len(keys)
		switch keys = out.UnprocessedKeys[s.table].Keys; {
		case len(keys) == 0:
			return found, nil
		case len(keys) >= asked:
			return nil, retry.Mark(errNoneProcessed, retry.NotApplied)
		}
		if err := retry.Unapplied(retry.Sleep(ctx, wait)); err != nil {
			return nil, err
		}
	}
}
