package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"
)

func cosmosEndpoint(u *url.URL) string {
	if u.Query().Get("tls") == "false" {
		return "http://" + u.Host
	}
	return "https://" + u.Host
}

func cosmosDatabase(u *url.URL) string { return strings.Split(u.Path, "/")[1] }

func hasStatus(err error, status int) bool {
	reply, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && reply.StatusCode == status
}

func openCosmosDatabase(u *url.URL) (*azcosmos.DatabaseClient, error) {
	key, err := azcosmos.NewKeyCredential(os.Getenv("AZURE_COSMOS_KEY"))
	if err != nil {
		return nil, err
	}
	client, err := azcosmos.NewClientWithKey(cosmosEndpoint(u), key, nil)
	if err != nil {
		return nil, err
	}
	return client.NewDatabase(cosmosDatabase(u))
}

func dropContainer(ctx context.Context, at place) error {
	database, err := openCosmosDatabase(parse(at.url))
	if err != nil {
		return err
	}
	container, err := database.NewContainer(at.table)
	if err != nil {
		return err
	}
	if _, err := container.Delete(ctx, nil); !hasStatus(err, http.StatusNotFound) {
		return err
	}
	return nil
}

func createContainer(ctx context.Context, u *url.URL, name string) (*azcosmos.ContainerClient, error) {
	database, err := openCosmosDatabase(u)
	if err != nil {
		return nil, err
	}
	properties := azcosmos.ContainerProperties{ID: name, PartitionKeyDefinition: azcosmos.PartitionKeyDefinition{Paths: []string{"/partitionKey"}}}
	if _, err := database.CreateContainer(ctx, properties, nil); err != nil && !hasStatus(err, http.StatusConflict) {
		return nil, err
	}
	return database.NewContainer(name)
}

type handCosmos struct {
	singleItems
	container *azcosmos.ContainerClient
}

type cosmosDocument struct {
	ID           string          `json:"id"`
	PartitionKey string          `json:"partitionKey"`
	Value        json.RawMessage `json:"value"`
}

var cosmosPartition = azcosmos.NewPartitionKeyString(partition)

func openHandCosmos(ctx context.Context, at place, _ int) (store, error) {
	u, err := url.Parse(at.url)
	if err != nil {
		return nil, err
	}
	container, err := createContainer(ctx, u, at.table)
	return handCosmos{container: container}, err
}

func (s handCosmos) get(ctx context.Context, id string) (entry, error) {
	got, err := s.container.ReadItem(ctx, cosmosPartition, id, nil)
	if hasStatus(err, http.StatusNotFound) {
		return entry{}, nil
	}
	var doc cosmosDocument
	if err == nil {
		err = json.Unmarshal(got.Value, &doc)
	}
	return entry{id, doc.Value, string(got.ETag)}, err
}

func (s handCosmos) getMany(ctx context.Context, ids []string) ([]entry, error) {
	return getEach(ctx, s, ids)
}

func cosmosBody(id string, value []byte) []byte {
	body, _ := json.Marshal(cosmosDocument{id, partition, value}) // the benchmark's values are JSON
	return body
}

func ifMatch(version string) *azcosmos.ItemOptions {
	if version == "" {
		return nil
	}
	return &azcosmos.ItemOptions{IfMatchEtag: new(azcore.ETag(version))}
}

func (s handCosmos) write(ctx context.Context, e entry) (err error) {
	if e.version == "" {
		_, err = s.container.CreateItem(ctx, cosmosPartition, cosmosBody(e.id, e.value), nil)
	} else {
		_, err = s.container.ReplaceItem(ctx, cosmosPartition, e.id, cosmosBody(e.id, e.value), ifMatch(e.version))
	}
	if hasStatus(err, http.StatusPreconditionFailed) {
		return errConflict
	}
	return err
}

func (s handCosmos) put(ctx context.Context, id string, value []byte) error {
	_, err := s.container.UpsertItem(ctx, cosmosPartition, cosmosBody(id, value), nil)
	return err
}

func (s handCosmos) remove(ctx context.Context, id, version string) error {
	_, err := s.container.DeleteItem(ctx, cosmosPartition, id, ifMatch(version))
	return err
}
