package dynamo

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// transact does not ask for the items that fail a condition, because the core
// needs the current rows of all the swaps and so must read them anyway.
func (s *store) transact(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	actions := make([]types.TransactWriteItem, len(swaps))
	for i := range swaps {
		actions[i] = s.actionOf(&swaps[i])
	}
	token := s.tokens.take(swaps)
	out, err := send(ctx, s.home.TransactWriteItems, &dynamodb.TransactWriteItemsInput{
		TransactItems: actions, ClientRequestToken: &token, ReturnConsumedCapacity: withCost,
	})
	switch {
	case err == nil:
		reportCosts(ctx, out.ConsumedCapacity)
		return driver.Results(len(swaps), driver.Applied), nil
	case onlyConditionsFailed(err):
		return driver.Results(len(swaps), driver.Refused), nil
	case !spendsToken(err):
		s.tokens.keep(swaps, token)
	}
	return nil, err
}

func (s *store) actionOf(swap *driver.Swap) types.TransactWriteItem {
	switch {
	case swap.Check:
		c := checkOf(swap)
		return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
			TableName: &s.table, Key: addressOf(swap.Row.Key).item(), ConditionExpression: new(ifVersion),
			ExpressionAttributeNames: c.names, ExpressionAttributeValues: c.values,
		}}
	case swap.Expect == "":
		return types.TransactWriteItem{Put: &types.Put{
			TableName: &s.table, Item: itemOf(&swap.Row), ConditionExpression: new(ifNoRow),
		}}
	}
	u := updateOf(swap)
	return types.TransactWriteItem{Update: &types.Update{
		TableName: &s.table, Key: addressOf(swap.Row.Key).item(),
		UpdateExpression: u.expression(), ConditionExpression: new(ifVersion),
		ExpressionAttributeNames: u.names, ExpressionAttributeValues: u.values,
	}}
}

// spendsToken reports whether a retry with the same token might only get the same failure.
func spendsToken(err error) bool {
	code := codeOf(err)
	return code == "TransactionCanceledException" || code == "IdempotentParameterMismatchException" || retry.ClassOf(err) == retry.Permanent
}

// requestTokens gives the resend of a transaction the ClientRequestToken that
// it had before, so that the service finishes that one and does not start a
// rival. A forgotten token is safe: the conditions let only one of them apply.
type requestTokens struct {
	unanswered *lru.Cache[transactionID, string]
}

// A transactionID is a transaction's first write, whose version is never reused.
type transactionID struct {
	key     driver.Key
	version string
}

func newRequestTokens() requestTokens {
	const remembered = 1024
	cache, _ := lru.New[transactionID, string](remembered) // it fails only for a size below one
	return requestTokens{cache}
}

// idOf returns false if all swaps are checks. A reused token would get their earlier result, and they must run again.
func idOf(swaps []driver.Swap) (transactionID, bool) {
	i := slices.IndexFunc(swaps, func(s driver.Swap) bool { return !s.Check })
	if i < 0 {
		return transactionID{}, false
	}
	return transactionID{swaps[i].Row.Key, swaps[i].Row.Version}, true
}

// take returns the token that was kept for swaps, or else a new one.
func (t requestTokens) take(swaps []driver.Swap) string {
	id, _ := idOf(swaps)
	if token, ok := t.unanswered.Peek(id); ok {
		t.unanswered.Remove(id)
		return token
	}
	return rand.Text()
}

func (t requestTokens) keep(swaps []driver.Swap, token string) {
	if id, ok := idOf(swaps); ok {
		t.unanswered.Add(id, token)
	}
}
