//go:build unix

package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/internal/testenv"
)

// These tests hold the stand-ins to what the real services document.

func TestDynamoDBStandIn(t *testing.T) {
	testenv.NeedsPrivateServers(t)
	t.Parallel()
	server := started(t)(Local(t.Context(), DynamoDB))
	key := func(id string) string { return `"TableName":"tbl","Key":{"k":{"S":"` + id + `"}}` }
	item := func(id, value string) string {
		return `"TableName":"tbl","Item":{"k":{"S":"` + id + `"},"v":{"S":"` + value + `"}}`
	}
	set := func(name string, size int) string {
		return `,"UpdateExpression":"SET ` + name + ` = :v","ExpressionAttributeValues":{":v":{"S":"` + strings.Repeat("y", size) + `"}}`
	}
	const ifAbsent = `,"ConditionExpression":"attribute_not_exists(k)","ReturnValuesOnConditionCheckFailure":"ALL_OLD"`
	const ttl = `"TableName":"tbl","TimeToLiveSpecification":{"Enabled":true,"AttributeName":"ttl"}`
	once := func(id string) string {
		return `"ClientRequestToken":"t","TransactItems":[{"Put":{` + item(id, "") + ifAbsent + `}}]`
	}
	const slow = `"TableName":"slow"`
	const keys = `,"BillingMode":"PAY_PER_REQUEST","KeySchema":[{"AttributeName":"k","KeyType":"HASH"}],
		"AttributeDefinitions":[{"AttributeName":"k","AttributeType":"S"}]`
	for i, step := range [][3]string{ // operation, request, part of the reply
		{"CreateTable", slow + keys, "200"},
		{"Scan", slow, "ResourceNotFoundException"},
		{"DescribeTimeToLive", slow, "ValidationException"},
		{"DescribeTable", slow, "CREATING"},
		{"DescribeTable", slow, "CREATING"},
		{"DescribeTable", slow, "CREATING"},
		{"DescribeTable", slow, "ACTIVE"},
		{"Scan", slow + `,"ExclusiveStartKey":{"k":{"S":"a"}}`, "200"},
		{"Scan", slow + `,"ExclusiveStartKey":{"other":{"S":"a"}}`, "starting key is invalid"},
		{"CreateTable", `"TableName":"tbl"` + keys, "200"},
		{"PutItem", item("a", "first"), "200"},
		{"PutItem", item("b", "first"), "200"},
		{"PutItem", item("a", "second") + ifAbsent, "first"},
		{"TransactWriteItems", `"TransactItems":[{"Put":{` + item("b", "second") + `}},{"Put":{` + item("c", "second") + `}},
			{"ConditionCheck":{` + key("a") + ifAbsent + `}}]`, "TransactionCanceledException"},
		{"GetItem", key("b"), "first"},
		{"Scan", `"TableName":"tbl"`, `"Count": 2`},
		{"TransactWriteItems", once("d"), "200"},
		{"TransactWriteItems", once("d"), "200"},
		{"TransactWriteItems", once("e"), "IdempotentParameterMismatchException"},
		{"PutItem", item("big", strings.Repeat("x", 390<<10)), "200"},
		{"UpdateItem", key("big") + set("v", 390<<10), "200"},
		{"UpdateItem", key("big") + set("w", 20<<10), "ValidationException"},
		{"TransactWriteItems", `"TransactItems":[{"Put":{` + item("big", strings.Repeat("x", 400<<10)) + `}}]`, "ValidationException"},
		{"PutItem", item("a", "") + `,"ExpressionAttributeValues":{":v":{"S":""}}` + ifAbsent, "unused"},
		{"PutItem", `"TableName":"tbl","Item":{"k":{"S":"bin"},"v":{"L":[{"B":"AAEC"}]}}`, "200"},
		{"PutItem", item("bin", "") + ifAbsent, "AAEC"},
		{"TransactWriteItems", `"TransactItems":[{"ConditionCheck":{` + key("bin") + ifAbsent + `}}]`, "AAEC"},
		{"UpdateTimeToLive", ttl, "200"},
		{"UpdateTimeToLive", ttl, "already enabled"},
	} {
		request, err := http.NewRequest(http.MethodPost, parse(t, server.URL).Query().Get("endpoint"), strings.NewReader("{"+step[1]+"}"))
		must(t, err)
		request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+step[0])
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, errors.Join(err, response.Body.Close()))
		if got := response.Status + string(body); !strings.Contains(got, step[2]) {
			t.Errorf("step %d, %s: got %s; want %s", i, step[0], got, step[2])
		}
	}
}

func TestCosmosStandIn(t *testing.T) {
	testenv.NeedsPrivateServers(t)
	t.Parallel()
	server := started(t)(Local(t.Context(), Cosmos))
	ctx, p, q := t.Context(), azcosmos.NewPartitionKeyString("p"), azcosmos.NewPartitionKeyString("q")
	doc := func(partition, id string) []byte { return fmt.Appendf(nil, `{"pk":%q,"id":%q}`, partition, id) }
	db := cosmosDatabase(t, server, cosmosKey)
	c := newContainer(t, db, "c")
	missing, _ := db.NewContainer("missing")
	created, err := c.CreateItem(ctx, p, doc("p", "a"), nil)
	must(t, err)

	patch := func(condition string) string {
		var ops azcosmos.PatchOperations
		ops.SetCondition(condition)
		ops.AppendSet("/n", 1)
		return statusOf(c.PatchItem(ctx, q, "a", ops, nil))
	}
	across := func(sql string) string {
		return statusOf(c.NewQueryItemsPager(sql, azcosmos.NewPartitionKey(), nil).NextPage(ctx))
	}
	for i, step := range [][2]string{
		{statusOf(c.CreateItem(ctx, q, doc("q", "a"), nil)), "ok"},
		{statusOf(c.CreateItem(ctx, p, doc("p", "a"), nil)), "409/0"},
		{statusOf(c.CreateItem(ctx, p, doc("q", "b"), nil)), "400/1001"},
		{statusOf(c.CreateItem(ctx, p, doc("p", "a/b"), nil)), "400/0"},
		{statusOf(c.CreateItem(ctx, p, doc("p", strings.Repeat("x", 255)), nil)), "400/0"},
		{statusOf(c.CreateItem(ctx, p, doc("p", strings.Repeat("x", 2<<20)), nil)), "413/0"},
		{patch("FROM c WHERE c.pk = 'q'"), "ok"},
		{patch("FROM c WHERE c.pk = 'Q'"), "412/0"},
		{patch("FROM c WHERE c.pk = 'p'"), "412/0"},
		{across(`SELECT * FROM c WHERE c["top"] = 1`), "ok"},
		{across("SELECT * FROM c ORDER BY c.id"), "400/1004"},
		{statusOf(c.ReadItem(ctx, p, "b", nil)), "404/0"},
		{statusOf(missing.ReadItem(ctx, p, "a", nil)), "404/0"},
		{statusOf(c.ReadItem(ctx, p, "a", &azcosmos.ItemOptions{SessionToken: created.SessionToken})), "ok"},
		{statusOf(c.ReadItem(ctx, p, "a", &azcosmos.ItemOptions{SessionToken: new("0:-1#999")})), "404/1002"},
	} {
		if step[0] != step[1] {
			t.Errorf("step %d: got %s; want %s", i, step[0], step[1])
		}
	}
	_, err = missing.ReadItem(ctx, p, "a", nil)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); !ok || refusal.RawResponse.Header.Get("x-ms-session-token") == "" {
		t.Errorf("a missing container should have a session token: %v", err)
	}
	checkVNextTokens(t, newContainer(t, db, "vnext"))
	slow := newContainer(t, db, "slow")
	for _, want := range []string{"404/1013", "404/1013", "404/0"} {
		if got := statusOf(slow.ReadItem(ctx, p, "a", nil)); got != want {
			t.Errorf("a new container answered %s; want %s", got, want)
		}
	}
	_, err = cosmosDatabase(t, server, "d3Jvbmc=").Read(ctx, nil)
	wantError(t, err, "401")

	batch := c.NewTransactionalBatch(p)
	batch.ReplaceItem("a", doc("p", "a"), nil)
	batch.CreateItem(doc("p", "b"), nil)
	batch.DeleteItem("absent", nil)
	batch.CreateItem(doc("p", "c"), nil)
	result, err := c.ExecuteTransactionalBatch(ctx, batch, nil)
	must(t, err)
	var statuses []int32
	for _, op := range result.OperationResults {
		statuses = append(statuses, op.StatusCode)
	}
	if result.Success || !slices.Equal(statuses, []int32{424, 424, 404, 424}) {
		t.Errorf("a failing batch: success %v, %v", result.Success, statuses)
	}
	page, err := c.NewQueryItemsPager("SELECT VALUE c._etag FROM c", p, nil).NextPage(ctx)
	if want := fmt.Sprintf("[%q]", created.ETag); err != nil || fmt.Sprintf("%s", page.Items) != want {
		t.Errorf("the partition then holds %s, %v; want %s", page.Items, err, want)
	}
	for range 97 {
		batch.ReadItem("a", nil)
	}
	if got := statusOf(c.ExecuteTransactionalBatch(ctx, batch, nil)); got != "400/0" {
		t.Errorf("101 operations: %s", got)
	}
}

func newContainer(t *testing.T, db *azcosmos.DatabaseClient, name string) *azcosmos.ContainerClient {
	_, err := db.CreateContainer(t.Context(), azcosmos.ContainerProperties{ID: name, PartitionKeyDefinition: azcosmos.PartitionKeyDefinition{Paths: []string{"/pk"}}}, nil)
	must(t, err)
	c, err := db.NewContainer(name)
	must(t, err)
	return c
}

func checkVNextTokens(t *testing.T, c *azcosmos.ContainerClient) {
	p := azcosmos.NewPartitionKeyString("p")
	created, err := c.CreateItem(t.Context(), p, []byte(`{"pk":"p","id":"a"}`), nil)
	must(t, err)
	page, err := c.NewQueryItemsPager("SELECT * FROM c", p, &azcosmos.QueryOptions{SessionToken: created.SessionToken}).NextPage(t.Context())
	must(t, err)
	if got := *created.SessionToken + " " + page.RawResponse.Header.Get("x-ms-session-token"); got != "0:0#2 0:0#0" {
		t.Errorf("the tokens of a write and a query are %s", got)
	}
}

func cosmosDatabase(t *testing.T, server *Server, key string) *azcosmos.DatabaseClient {
	credential, err := azcosmos.NewKeyCredential(key)
	must(t, err)
	client, err := azcosmos.NewClientWithKey("http://"+parse(t, server.URL).Host, credential, nil)
	must(t, err)
	db, err := client.NewDatabase("versa")
	must(t, err)
	return db
}

func statusOf[R any](_ R, err error) string {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return fmt.Sprintf("%d/%s", refusal.StatusCode, cmp.Or(refusal.RawResponse.Header.Get("x-ms-substatus"), "0"))
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}
