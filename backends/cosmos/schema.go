package cosmos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

const partitionPath = "/pk"

// indexedPaths are those that queries name, besides id, which is always indexed.
var indexedPaths = []azcosmos.IncludedPath{{Path: "/pk/?"}, {Path: "/sort/?"}, {Path: "/liveUntil/?"}, {Path: "/opaque/?"}, {Path: "/data/*"}}

func (s *store) definition() azcosmos.ContainerProperties {
	return azcosmos.ContainerProperties{
		ID: s.config.Container,
		// Version 1 would hash only the first 101 bytes.
		PartitionKeyDefinition: azcosmos.PartitionKeyDefinition{Paths: []string{partitionPath}, Version: 2},
		DefaultTimeToLive:      new(int32(noTTL)),
		IndexingPolicy: &azcosmos.IndexingPolicy{
			Automatic:     true,
			IndexingMode:  azcosmos.IndexingModeConsistent,
			IncludedPaths: indexedPaths,
			ExcludedPaths: []azcosmos.ExcludedPath{{Path: "/*"}},
		},
	}
}

func (s *store) Definition() (schema, permissions string) {
	text, _ := json.MarshalIndent(s.definition(), "", "  ") // the name has been validated
	return string(text), fmt.Sprintf(`An account key, or an Entra ID role with these data actions, assigned at /dbs/%s/colls/%s:
  Microsoft.DocumentDB/databaseAccounts/readMetadata
  Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers/items/*
  Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers/executeQuery
  Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers/readChangeFeed
The role "Cosmos DB Built-in Data Contributor" has them.`, s.config.Database, s.config.Container)
}

// CreateTable waits for a new container itself, since that can take longer than a call's retries last.
func (s *store) CreateTable(ctx context.Context) error {
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		if err := s.ensureContainer(ctx); !errors.Is(err, errNotReady) || retry.Sleep(ctx, wait) != nil {
			return err
		}
	}
}

func (s *store) ensureContainer(ctx context.Context) error {
	found, err := s.readContainer(ctx, false)
	switch {
	case errors.Is(err, driver.ErrNoTable):
		s.forget()
		err = s.createContainer(ctx)
	case err == nil:
		err = s.checkExisting(ctx, found)
	}
	if err == nil {
		err = s.pingPrimary(ctx, "")
	}
	switch {
	case errors.Is(err, driver.ErrNoTable):
		return retry.Mark(errNotReady, retry.NotApplied)
	case err == nil:
		s.presence.confirm()
	}
	return err
}

// checkExisting reads documents only if the container was not set up for Versa,
// so that one stray document cannot keep every process from starting.
func (s *store) checkExisting(ctx context.Context, c *azcosmos.ContainerProperties) error {
	if problem := examinePartitionKey(c); problem.Remedy != "" {
		return retry.Mark(fmt.Errorf("the container exists, but %s; %s", problem.Detail, problem.Remedy), retry.Permanent)
	}
	if isSetUpForVersa(c) {
		return nil
	}
	return s.checkEveryDocument(ctx)
}

func (s *store) readContainer(ctx context.Context, nearest bool) (*azcosmos.ContainerProperties, error) {
	r := s.exchange(ctx, nearest, func(ctx context.Context) (*http.Response, error) {
		resp, err := s.container.Read(ctx, nil)
		return resp.RawResponse, err
	})
	if r.err != nil {
		return nil, r.err
	}
	c := new(azcosmos.ContainerProperties)
	err := json.Unmarshal(r.Body, c)
	if err == nil && hasOurPartitionPath(c) {
		s.presence.confirm()
	}
	return c, err
}

// createContainer asks for the database only if that is missing. Another process may create either first.
func (s *store) createContainer(ctx context.Context) error {
	database, err := s.client.NewDatabase(s.config.Database)
	if err != nil {
		return err
	}
	create := func(ctx context.Context) (*http.Response, error) {
		resp, err := database.CreateContainer(ctx, s.definition(), nil)
		return resp.RawResponse, err
	}
	r := s.exchange(ctx, false, create)
	if errors.Is(r.err, driver.ErrNoTable) {
		r = s.exchange(ctx, false, func(ctx context.Context) (*http.Response, error) {
			resp, err := s.client.CreateDatabase(ctx, azcosmos.DatabaseProperties{ID: s.config.Database}, nil)
			return resp.RawResponse, err
		})
		if r.err == nil || r.Code == http.StatusConflict {
			r = s.exchange(ctx, false, create)
		}
	}
	if r.Code == http.StatusConflict {
		return nil
	}
	return r.err
}

// DropTable refuses a container that is not all Versa's. It leaves the database, which may hold others.
func (s *store) DropTable(ctx context.Context) error {
	s.forget()
	defer s.forget()
	err := s.confirmContainer(ctx, false)
	if err == nil {
		err = s.checkEveryDocument(ctx)
	}
	if err == nil {
		err = s.exchange(ctx, false, func(ctx context.Context) (*http.Response, error) {
			resp, err := s.container.Delete(ctx, nil)
			return resp.RawResponse, err
		}).err
	}
	if errors.Is(err, driver.ErrNoTable) {
		return nil
	}
	return err
}

// forget drops all that was known of an earlier container of the same name.
func (s *store) forget() {
	s.presence.forget()
	s.session.ranges.Purge()
	s.seen.Purge()
}
