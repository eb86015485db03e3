package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"gocloud.dev/docstore"
	"gocloud.dev/docstore/awsdynamodb/v2"
	"gocloud.dev/gcerrors"
)

func dynamoClient(u *url.URL) *dynamodb.Client {
	return dynamodb.New(dynamodb.Options{
		Region: u.Query().Get("region"), BaseEndpoint: new(u.Query().Get("endpoint")),
		Credentials: credentials.NewStaticCredentialsProvider(os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), ""),
	})
}

func createDynamoTable(ctx context.Context, client *dynamodb.Client, table string) error {
	_, err := client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName: &table, BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("key"), AttributeType: types.ScalarAttributeTypeS}},
		KeySchema:            []types.KeySchemaElement{{AttributeName: new("key"), KeyType: types.KeyTypeHash}},
	})
	if _, exists := errors.AsType[*types.ResourceInUseException](err); exists {
		return nil
	}
	return err
}

func dropDynamoTable(ctx context.Context, at place) error {
	_, err := dynamoClient(parse(at.url)).DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: &at.table})
	if _, missing := errors.AsType[*types.ResourceNotFoundException](err); missing {
		return nil
	}
	return err
}

func openDynamo(ctx context.Context, at place) (*dynamodb.Client, error) {
	u, err := url.Parse(at.url)
	if err != nil {
		return nil, err
	}
	client := dynamoClient(u)
	return client, createDynamoTable(ctx, client, at.table)
}

// singleItems is the part of a store that no workload on the stand-ins needs.
type singleItems struct{}

func (singleItems) commit(context.Context, []entry) error { return errors.ErrUnsupported }
func (singleItems) close()                                {}

type handDynamo struct {
	singleItems
	client *dynamodb.Client
	table  *string
}

func openHandDynamo(ctx context.Context, at place, _ int) (store, error) {
	client, err := openDynamo(ctx, at)
	return handDynamo{client: client, table: &at.table}, err
}

type item = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func (s handDynamo) get(ctx context.Context, id string) (entry, error) {
	got, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: s.table, Key: item{"key": text(id)}, ConsistentRead: new(true)})
	if err != nil || got.Item == nil {
		return entry{}, err
	}
	return entry{id, []byte(got.Item["doc"].(*types.AttributeValueMemberS).Value), got.Item["etag"].(*types.AttributeValueMemberS).Value}, nil
}

func (s handDynamo) getMany(ctx context.Context, ids []string) ([]entry, error) {
	return getEach(ctx, s, ids)
}

func (s handDynamo) putInput(id string, value []byte) *dynamodb.PutItemInput {
	return &dynamodb.PutItemInput{TableName: s.table, Item: item{"key": text(id), "doc": text(string(value)), "etag": text(rand.Text())}}
}

func (s handDynamo) write(ctx context.Context, e entry) error {
	in := s.putInput(e.id, e.value)
	if in.ConditionExpression = new("attribute_not_exists(etag)"); e.version != "" {
		in.ConditionExpression, in.ExpressionAttributeValues = new("etag = :etag"), item{":etag": text(e.version)}
	}
	_, err := s.client.PutItem(ctx, in)
	if _, refused := errors.AsType[*types.ConditionalCheckFailedException](err); refused {
		return errConflict
	}
	return err
}

func (s handDynamo) put(ctx context.Context, id string, value []byte) error {
	_, err := s.client.PutItem(ctx, s.putInput(id, value))
	return err
}

func (s handDynamo) remove(ctx context.Context, id, version string) error {
	in := &dynamodb.DeleteItemInput{TableName: s.table, Key: item{"key": text(id)}}
	if version != "" {
		in.ConditionExpression, in.ExpressionAttributeValues = new("etag = :etag"), item{":etag": text(version)}
	}
	_, err := s.client.DeleteItem(ctx, in)
	return err
}

type docstoreStore struct {
	singleItems
	collection *docstore.Collection
}

type docstoreDocument struct {
	Key              string `docstore:"key"`
	Value            []byte
	DocstoreRevision any
}

func openDocstore(ctx context.Context, at place, _ int) (store, error) {
	client, err := openDynamo(ctx, at)
	if err != nil {
		return nil, err
	}
	collection, err := awsdynamodb.OpenCollection(client, at.table, "key", "", &awsdynamodb.Options{ConsistentRead: true})
	return docstoreStore{collection: collection}, err
}

func documentOf(e entry) *docstoreDocument {
	doc := &docstoreDocument{Key: e.id, Value: e.value}
	if e.version != "" {
		doc.DocstoreRevision = e.version
	}
	return doc
}

func (s docstoreStore) get(ctx context.Context, id string) (entry, error) {
	doc := &docstoreDocument{Key: id}
	if err := s.collection.Get(ctx, doc); gcerrors.Code(err) == gcerrors.NotFound {
		return entry{}, nil
	} else if err != nil {
		return entry{}, err
	}
	return entry{id, doc.Value, doc.DocstoreRevision.(string)}, nil
}

func (s docstoreStore) getMany(ctx context.Context, ids []string) ([]entry, error) {
	return getEach(ctx, s, ids)
}

func (s docstoreStore) write(ctx context.Context, e entry) error {
	if e.version == "" {
		return s.collection.Create(ctx, documentOf(e))
	}
	err := s.collection.Replace(ctx, documentOf(e))
	if code := gcerrors.Code(err); code == gcerrors.FailedPrecondition || code == gcerrors.NotFound {
		return errConflict
	}
	return err
}

func (s docstoreStore) put(ctx context.Context, id string, value []byte) error {
	return s.collection.Put(ctx, documentOf(entry{id: id, value: value}))
}

func (s docstoreStore) remove(ctx context.Context, id, version string) error {
	return s.collection.Delete(ctx, documentOf(entry{id: id, version: version}))
}

func (s docstoreStore) close() { _ = s.collection.Close() }
