package cosmos

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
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

// A store is one container.
type store struct {
	config    Config
	client    *azcosmos.Client
	container *azcosmos.ContainerClient
	own       *ownTransport // nil over a caller's own client
	session   session
	seen      *lru.Cache[driver.Key, state]
	presence  presence

	// regionsLoaded is closed once a caller's own client has asked for the account's regions.
	regionsLoaded chan struct{}
	loadRegions   sync.Once
}

func newStore(client *azcosmos.Client, config Config, own *ownTransport) (*store, error) {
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
	return &store{
		config: config, client: client, container: container, own: own, seen: seen,
		presence: presence{asking: semaphore.NewWeighted(1)}, regionsLoaded: make(chan struct{}),
	}, err
}

func (s *store) Limits() driver.Limits {
	return driver.Limits{
		System:      "azure.cosmosdb",
		Table:       s.config.Container,
		ValueBytes:  maxValueBytes,
		Borrowed:    s.own == nil,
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

// PoolStats is empty over a caller's own client.
func (s *store) PoolStats() driver.PoolStats {
	if s.own == nil {
		return driver.PoolStats{}
	}
	return s.own.pool.PoolStats()
}

func (s *store) Close() error {
	if s.own != nil {
		s.own.pool.Close()
	}
	return nil
}

// A request is one call of the SDK.
type request func(context.Context) (*http.Response, error)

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
	roundTrip := s.sendBorrowed
	if s.own != nil {
		roundTrip = s.own.send
	}
	resp, err := roundTrip(ctx, nearest, r) //nolint:bodyclose // The SDK has closed it.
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
