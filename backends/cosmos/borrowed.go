package cosmos

import (
	"context"
	"net/http"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/internal/httppool"
	"github.com/versa-store/versa/retry"
)

// A borrowedTransport sends the requests of a caller's own client, to which no policy can be added.
// The SDK sometimes ignores a deadline, so it runs in a goroutine that send need not wait for.
type borrowedTransport struct {
	learnOnce     sync.Once
	regionsLearnt chan struct{}
}

func newBorrowedTransport() *borrowedTransport {
	return &borrowedTransport{regionsLearnt: make(chan struct{})}
}

// oneWriteRegion overrides a header by which the SDK allows writes in any region, where
// a write in another region may undo them. With it false, only the first write region accepts writes.
var oneWriteRegion = http.Header{"x-ms-cosmos-allow-tentative-writes": {"false"}}

func (t *borrowedTransport) send(ctx context.Context, to *azcosmos.ContainerClient, _ bool, r request) (*http.Response, error) {
	t.learnOnce.Do(func() { go t.learnRegions(ctx, to) })
	select {
	case <-t.regionsLearnt:
	case <-ctx.Done():
		return nil, retry.Mark(ctx.Err(), retry.NotApplied)
	}
	var resp *http.Response
	done := make(chan error, 1)
	go func() {
		var err error
		carrier := new(http.Request).WithContext(policy.WithHTTPHeader(ctx, oneWriteRegion))
		resp, err = httppool.Send(r, carrier) //nolint:bodyclose // The SDK has closed it.
		done <- err
	}()
	select {
	case err := <-done:
		return resp, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Do lets [httppool.Send] watch the SDK's connections, through the carrier's context.
func (r request) Do(carrier *http.Request) (*http.Response, error) { return r(carrier.Context()) }

// learnRegions triggers the SDK's first request, for the account's regions. That request ignores
// cancellation, so a cancelled context sends it and nothing else. Its error is dropped, because
// the SDK reduces it to text, and the next request gets the same error with its type.
func (t *borrowedTransport) learnRegions(ctx context.Context, container *azcosmos.ContainerClient) {
	defer close(t.regionsLearnt)
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = container.Read(ctx, nil)
}
