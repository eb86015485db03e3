package cosmos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	session   *session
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
		config: config, client: client, container: container, own: own, session: newSession(), seen: seen,
		presence: presence{lookup: semaphore.NewWeighted(1)}, regionsLoaded: make(chan struct{}),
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

// A reply is the outcome of a request, or of one operation of a batch. If no answer came, it has only an err.
type reply struct {
	status
	ETag   azcore.ETag     `json:"eTag"`
	Body   json.RawMessage `json:"resourceBody"`
	header http.Header
	cause  error // the SDK's own error for the status, if it made one
	err    error // marked with a retry class; nil only after a success
}

// send makes one request about documents, and records the reply's session token.
// It ignores the token of a plain 404, since that may mean that the container is missing.
func (s *store) send(ctx context.Context, nearest bool, req request) reply {
	r := s.exchange(ctx, nearest, req)
	if !r.absent() {
		s.session.advance(r.header.Get(sessionHeader))
	}
	return r
}

// exchange makes one request, and returns when ctx ends at the latest. With nearest, any region will do.
func (s *store) exchange(ctx context.Context, nearest bool, req request) reply {
	ctx = policy.WithRetryOptions(deadline.WithoutCause(ctx), policy.RetryOptions{MaxRetries: -1})
	roundTrip := s.sendBorrowed
	if s.own != nil {
		roundTrip = s.own.send
	}
	resp, err := roundTrip(ctx, nearest, req) //nolint:bodyclose // The SDK has closed it.
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok && refusal.RawResponse != nil {
		resp = refusal.RawResponse
	} else if err != nil {
		return reply{err: classifyNoReply(err)}
	}
	if units, err := strconv.ParseFloat(resp.Header.Get("x-ms-request-charge"), 64); err == nil {
		driver.ReportCost(ctx, units)
	}
	r := reply{status: statusOf(resp), ETag: azcore.ETag(resp.Header.Get("ETag")), header: resp.Header, cause: err}
	if r.Body, err = runtime.Payload(resp); err != nil {
		return reply{err: err}
	}
	r.err = s.failure(r)
	return r
}

// sendBatch returns a reply for each of a batch's n operations. If one of them failed, the others
// have the status 424. If the request failed as a whole, there is a single reply, with only an err.
func (s *store) sendBatch(ctx context.Context, batch azcosmos.TransactionalBatch, n int) (replies []reply) {
	whole := s.send(ctx, false, func(ctx context.Context) (*http.Response, error) {
		resp, err := s.container.ExecuteTransactionalBatch(ctx, batch, &azcosmos.TransactionalBatchOptions{})
		return resp.RawResponse, err
	})
	// The SDK's own results leave out the substatus and the time to wait.
	if err := json.Unmarshal(whole.Body, &replies); err != nil || len(replies) != n {
		return []reply{{err: cmp.Or(whole.err, fmt.Errorf("the reply to a batch of %d operations has %d results", n, len(replies)))}}
	}
	for i := range replies {
		r := &replies[i]
		r.header, r.cause, r.RetryAfterMS = whole.header, whole.cause, max(r.RetryAfterMS, whole.RetryAfterMS)
		r.err = s.failure(*r)
	}
	return replies
}
