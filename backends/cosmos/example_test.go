package cosmos_test

import (
	"context"
	"log"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/cosmos"
)

func Example() {
	ctx := context.Background()
	repo, err := versa.Open(ctx, "cosmos://shop.documents.azure.com/shop/records?create=true")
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
	credential, err := azidentity.NewAzureCLICredential(nil)
	if err != nil {
		log.Fatal(err)
	}
	client, err := azcosmos.NewClient("https://shop.documents.azure.com", credential, nil)
	if err != nil {
		log.Fatal(err)
	}
	repo, err := cosmos.New(context.Background(), client, cosmos.Config{Database: "shop", Container: "records"})
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()
}
