package dynamo

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/versa-store/versa/driver"
)

const (
	ifNoRow   = "attribute_not_exists(" + attrPK + ")"
	ifVersion = "#" + attrVersion + " = :expected"

	withBlockingItem = types.ReturnValuesOnConditionCheckFailureAllOld
)

func (s *store) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	switch first := &swaps[0]; {
	case len(swaps) > 1:
		return s.transact(ctx, swaps)
	case first.Check:
		return s.check(ctx, first)
	case first.Expect == "":
		return resultOf(first, s.insert(ctx, first))
	default:
		return resultOf(first, s.update(ctx, first))
	}
}

// check needs no write: a consistent read of one item is serializable with every write.
func (s *store) check(ctx context.Context, swap *driver.Swap) ([]driver.Result, error) {
	rows, err := s.Read(ctx, []driver.Key{swap.Row.Key})
	switch {
	case err != nil:
		return nil, err
	case rows[0].Version != swap.Expect:
		return []driver.Result{{Outcome: driver.Refused, Current: &rows[0]}}, nil
	}
	return driver.Results(1, driver.Applied), nil
}

func (s *store) insert(ctx context.Context, swap *driver.Swap) error {
	out, err := send(ctx, s.home.PutItem, &dynamodb.PutItemInput{
		TableName: &s.table, Item: itemOf(&swap.Row), ConditionExpression: new(ifNoRow),
		ReturnValuesOnConditionCheckFailure: withBlockingItem, ReturnConsumedCapacity: withCost,
	})
	if err == nil {
		reportCost(ctx, out.ConsumedCapacity)
	}
	return err
}

func (s *store) update(ctx context.Context, swap *driver.Swap) error {
	u := updateOf(swap)
	out, err := send(ctx, s.home.UpdateItem, &dynamodb.UpdateItemInput{
		TableName: &s.table, Key: addressOf(swap.Row.Key).item(),
		UpdateExpression: u.expression(), ConditionExpression: new(ifVersion),
		ExpressionAttributeNames: u.names, ExpressionAttributeValues: u.values,
		ReturnValuesOnConditionCheckFailure: withBlockingItem, ReturnConsumedCapacity: withCost,
	})
	if err == nil {
		reportCost(ctx, out.ConsumedCapacity)
	}
	return err
}

// resultOf turns the error of a single write into its result.
func resultOf(swap *driver.Swap, err error) ([]driver.Result, error) {
	refusal, refused := errors.AsType[*types.ConditionalCheckFailedException](err)
	switch {
	case err == nil:
		return driver.Results(1, driver.Applied), nil
	case !refused:
		return nil, err
	}
	// No item may mean no row, or a server that does not return it. Then the core reads.
	// So it does if the item is another key's, as on a table that lacks the sort key.
	results := driver.Results(1, driver.Refused)
	if row, err := rowOf(refusal.Item); err == nil && addressIn(refusal.Item) == addressOf(swap.Row.Key) {
		results[0].Current = &row
	}
	return results, nil
}

// A change is the expression of a swap on an existing row, with its
// placeholders and those of ifVersion. #name is an attribute, and :name its new value.
type change struct {
	sets, removes []string
	names         map[string]string
	values        item
}

// checkOf returns the change that changes nothing.
func checkOf(swap *driver.Swap) *change {
	return &change{names: map[string]string{"#" + attrVersion: attrVersion}, values: item{":expected": text(swap.Expect)}}
}

// updateOf leaves the row's origin as it is, which a PutItem could not.
func updateOf(swap *driver.Swap) *change {
	const storedTrail = "if_not_exists(#" + attrTrail + ", :none)"
	c := checkOf(swap)
	c.put(contentOf(&swap.Row)...)
	switch trail := swap.Row.Trail; swap.Trail {
	case driver.SetTrail:
		c.put(listsOf(trail)...)
	case driver.AppendTrail:
		c.values[":none"], c.values[":ids"] = idList(nil), idList(trail.Current)
		c.set(attrTrail, "list_append("+storedTrail+", :ids)")
	case driver.RotateTrail:
		c.values[":none"] = idList(nil)
		c.set(attrOldTrail, storedTrail)
		c.put(attribute{attrTrail, idList(trail.Current)})
	}
	return c
}

func (c *change) put(attributes ...attribute) {
	for _, a := range attributes {
		if a.value == nil {
			c.removes = append(c.removes, c.placeholder(a.name))
			continue
		}
		c.values[":"+a.name] = a.value
		c.set(a.name, ":"+a.name)
	}
}

func (c *change) set(name, operand string) {
	c.sets = append(c.sets, c.placeholder(name)+" = "+operand)
}

func (c *change) placeholder(name string) string {
	c.names["#"+name] = name
	return "#" + name
}

func (c *change) expression() *string {
	expression := "SET " + strings.Join(c.sets, ", ")
	if len(c.removes) > 0 {
		expression += " REMOVE " + strings.Join(c.removes, ", ")
	}
	return &expression
}
