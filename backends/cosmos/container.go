package cosmos

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"
	"golang.org/x/sync/semaphore"

	"github.com/versa-store/versa/retry"
)

// This file makes sure that the container exists and is Versa's. A missing one
// answers a read as a missing document does, with 404/0 and a session token. One
// with another partition key has nothing under any of our keys.

const (
	ownContainerRemedy = "give Versa a container of its own"

	// isForeign passes the documents that lack a member which all of Versa's have. The index serves it.
	isForeign = "(NOT IS_DEFINED(c.sort) OR NOT IS_DEFINED(c.liveUntil) OR NOT IS_DEFINED(c.opaque))"

	// presenceLifetime is how long the container is assumed to exist after it was seen. The service throttles reads of its description.
	presenceLifetime = time.Minute
)

// A presence is when the container was last known to exist, with Versa's partition key.
type presence struct {
	confirmed atomic.Int64        // in seconds since 1970
	lookup    *semaphore.Weighted // lets one caller at a time read the description
}

func (p *presence) confirm() { p.confirmed.Store(time.Now().Unix()) }
func (p *presence) forget()  { p.confirmed.Store(0) }

func (p *presence) isRecent() bool {
	return time.Since(time.Unix(p.confirmed.Load(), 0)).Abs() < presenceLifetime
}

// confirmMiss makes sure that a plain 404 is about the document.
func (s *store) confirmMiss(ctx context.Context, notFound reply, nearest bool) error {
	// The gateway's message often names what it missed, but its text is no contract.
	if bytes.Contains(notFound.Body, []byte("ResourceType: Collection")) {
		s.presence.forget()
	}
	err := s.confirmContainer(ctx, nearest)
	if err == nil {
		s.session.advance(notFound.header.Get(sessionHeader))
	}
	return err
}

// confirmContainer reads the container's description, unless it was recently seen to exist.
func (s *store) confirmContainer(ctx context.Context, nearest bool) error {
	if s.presence.isRecent() {
		return nil
	}
	if err := s.presence.lookup.Acquire(ctx, 1); err != nil {
		return retry.Unapplied(err)
	}
	defer s.presence.lookup.Release(1)
	if s.presence.isRecent() {
		return nil
	}
	c, err := s.readContainer(ctx, nearest)
	if err != nil || hasOurPartitionPath(c) {
		return err
	}
	return retry.Mark(fmt.Errorf("the container %q has the partition key %q, not %s; %s",
		s.config.Container, c.PartitionKeyDefinition.Paths, partitionPath, ownContainerRemedy), retry.Permanent)
}

func hasOurPartitionPath(c *azcosmos.ContainerProperties) bool {
	return slices.Equal(c.PartitionKeyDefinition.Paths, []string{partitionPath})
}

// isSetUpForVersa reports whether the indexing policy names Versa's own members.
func isSetUpForVersa(c *azcosmos.ContainerProperties) bool {
	return c.IndexingPolicy != nil && slices.Contains(c.IndexingPolicy.IncludedPaths, azcosmos.IncludedPath{Path: "/liveUntil/?"})
}

// checkEveryDocument fails if any document is not Versa's, since reading such a document is an error.
func (s *store) checkEveryDocument(ctx context.Context) error {
	return s.forEach(ctx, &query{conditions: []string{isForeign}, limit: 1}, func(item) {})
}
