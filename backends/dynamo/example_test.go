package dynamo_test

import (
	"context"
	"log"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/dynamo"
)

func Example() {
	ctx := context.Background()
	repo, err := versa.Open(ctx, "dynamodb://records?region=us-east-1&create=true")
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()

	key := versa.Key{Partition: "acme", ID: "ada"}
	if _, err := repo.Put(ctx, key, []byte(`{"city": "Paris"}`)); err != nil {
		log.Fatal(err)
	}
}

func ExampleNew() {
	ctx := context.Background()
	sdk, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	repo, err := dynamo.New(ctx, dynamodb.NewFromConfig(sdk), dynamo.Config{Table: "records"}, versa.WithMerging(true))
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()
}
