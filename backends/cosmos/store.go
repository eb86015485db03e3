package cosmos

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/deadline"
	"github.com/versa-store/versa/retry"
)

const (
	// maxValueBytes lets two rows in base64 share one request.
	maxValueBytes = 700 << 10
	// rememberedRows bounds the states kept. With the longest key and trail, one takes about 2 KB.
	rememberedRows = 1 << 14
)

// A store is one container, reached through the caller's own client unless an [ownStore] wraps it.
type store struct {
	config    Config
	client    *azcosmos.Client
	container *azcosmos.ContainerClient
	transport transport
	session   session
	seen      *lru.Cache[driver.Key, state]
	presence  presence
}

func newStore(client *azcosmos.Client, config Config, transport transport) (*store, error) {
	if client == nil {
		return nil, errors.New("the client is nil")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	container, err := client.NewContainer(config.Database, config.Container)
	if err != nil {
		return nil, err
	}
	seen, err := lru.New[driver.Key, state](rememberedRows)
	return &store{config: config, client: client, container: container, transport: transport, seen: seen, presence: presence{asking: semaphore.NewWeighted(1)}}, err
}

func (s *store) Limits() driver.Limits {
	return driver.Limits{
		System:      "azure.cosmosdb",
		Table:       s.config.Container,
		ValueBytes:  maxValueBytes,
		Borrowed:    true,
		Metered:     true,
		ReadsMayLag: true,
		// Throttling is routine and says how long to wait. The service gives a query or a batch five seconds.
		Retry: retry.Policy{
			MaxAttempts:    20,
			MaxElapsed:     30 * time.Second,
			BaseDelay:      10 * time.Millisecond,
			MaxDelay:       750 * time.Millisecond,
			AttemptTimeout: 10 * time.Second,
		},
	}
}

func (s *store) Close() error { return nil }

// An ownStore is a store that made its client, and so has connections to look after.
type ownStore struct {
	*store
	own *ownTransport
}

func (s *ownStore) Limits() driver.Limits {
	limits := s.store.Limits()
	limits.Borrowed = false
	return limits
}

func (s *ownStore) PoolStats() driver.PoolStats { return s.own.pool.PoolStats() }

func (s *ownStore) Close() error {
	s.own.pool.Close()
	return nil
}

// A request is one call of the SDK.
type request func(context.Context) (*http.Response, error)

// A transport sends requests to the account, and works around the SDK's retries and its disregard of deadlines.
type transport interface {
	// send returns when ctx ends, at the latest. With nearest, any region will do.
	send(ctx context.Context, to *azcosmos.ContainerClient, nearest bool, r request) (*http.Response, error)
}

// A reply is the service's answer, whatever its status.
type reply struct {
	status
	header http.Header
	etag   azcore.ETag
	body   []byte
	cause  error // the SDK's own error for the status, if it made one
}

// send makes one request about documents, and records the reply's session token.
// It ignores the token of a plain 404, since that may mean that the container is missing.
func (s *store) send(ctx context.Context, nearest bool, r request) (*reply, error) {
	answer, err := s.exchange(ctx, nearest, r)
	if answer != nil && !answer.absent() {
		s.session.advance(answer.header.Get(sessionHeader))
	}
	return answer, err
}

// exchange makes one request. Its error means that no reply came.
func (s *store) exchange(ctx context.Context, nearest bool, r request) (*reply, error) {
	ctx = policy.WithRetryOptions(deadline.WithoutCause(ctx), policy.RetryOptions{MaxRetries: -1})
	resp, err := s.transport.send(ctx, s.container, nearest, r) //nolint:bodyclose // The SDK has closed it.
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok && refusal.RawResponse != nil {
		resp = refusal.RawResponse
	} else if err != nil {
		return nil, classifyNoReply(err)
	}
	if units, err := strconv.ParseFloat(resp.Header.Get("x-ms-request-charge"), 64); err == nil {
		driver.ReportCost(ctx, units)
	}
	body, bodyErr := runtime.Payload(resp)
	return &reply{statusOf(resp), resp.Header, azcore.ETag(resp.Header.Get("ETag")), body, err}, bodyErr
}
