package cosmos

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/internal/httppool"
	"github.com/versa-store/versa/retry"
)

// sendBorrowed sends a request through a caller's own client, to which no policy can be added.
// The SDK sometimes ignores a deadline, so it runs in goroutines that the caller need not wait for.
func (s *store) sendBorrowed(ctx context.Context, _ bool, r request) (*http.Response, error) {
	s.loadRegions.Do(func() { go s.requestRegions(ctx) })
	select {
	case <-s.regionsLoaded:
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

// oneWriteRegion overrides a header by which the SDK allows writes in any region, where
// a write in another region may undo them. With it false, only the first write region accepts writes.
var oneWriteRegion = http.Header{"x-ms-cosmos-allow-tentative-writes": {"false"}}

// Do lets [httppool.Send] watch the SDK's connections, through the carrier's context.
func (r request) Do(carrier *http.Request) (*http.Response, error) { return r(carrier.Context()) }

// requestRegions triggers the SDK's first request, for the account's regions. That request ignores
// cancellation, so a cancelled context sends it and nothing else. Its error is dropped, because
// the SDK reduces it to text, and the next request gets the same error with its type.
func (s *store) requestRegions(ctx context.Context) {
	defer close(s.regionsLoaded)
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = s.container.Read(ctx, nil)
}

// An ownTransport sends the requests of a client that this package made.
//
// The SDK does two things that no option turns off. It asks for the account's
// regions before its first request, whatever the caller's deadline. And it
// resends after some failures, up to 120 times, sleeping through the deadline.
// So a policy at the end of the SDK's pipeline hides the regions and the failures from it.
type ownTransport struct {
	pool    *httppool.Pool
	connect connector
	router  router
}

type policyFunc func(*policy.Request) (*http.Response, error)

func (f policyFunc) Do(req *policy.Request) (*http.Response, error) { return f(req) }

// newClient returns a client whose requests, once signed, go to last.
func (t *ownTransport) newClient(last policyFunc) (*azcosmos.Client, error) {
	return t.connect(&azcosmos.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport:        t.pool,
		Retry:            policy.RetryOptions{MaxRetries: -1},
		PerRetryPolicies: []policy.Policy{last},
	}})
}

// A requestState passes between send and forward in a request's context, unseen by the SDK.
type requestState struct {
	host      string          // empty: the URL's own
	done      <-chan struct{} // of the caller's context
	forwarded bool
	err       error
}

type requestStateKey struct{}

var errHiddenFromSDK = errors.New("the request failed")

func (t *ownTransport) send(ctx context.Context, nearest bool, r request) (*http.Response, error) {
	state := &requestState{host: t.router.hostFor(ctx, nearest), done: ctx.Done()}
	resp, err := r(context.WithValue(ctx, requestStateKey{}, state))
	switch {
	case state.err != nil:
		t.router.failed(state.host, state.err)
		return nil, state.err
	case err != nil && !state.forwarded && retry.ClassOf(err) == retry.PerhapsApplied:
		return nil, retry.Mark(err, retry.NotApplied)
	}
	return resp, err
}

// forward is the last policy of the pipeline, and sends a request to the region that send chose.
// It answers the SDK's own request for the account itself, with an account that has no regions.
func (t *ownTransport) forward(req *policy.Request) (*http.Response, error) {
	raw := req.Raw()
	if isAccountRequest(raw) {
		return noRegions(raw), nil
	}
	state := raw.Context().Value(requestStateKey{}).(*requestState)
	if state.forwarded = true; state.host != "" {
		raw.Host, raw.URL.Host = state.host, state.host
	}
	resp, err := statusAsError(req.Next())
	if state.err = err; err != nil {
		return nil, errHiddenFromSDK
	}
	return resp, nil
}

func isAccountRequest(req *http.Request) bool { return strings.Trim(req.URL.Path, "/") == "" }

func noRegions(req *http.Request) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Request: req, Body: http.NoBody}
}

// statusAsError turns a failing status into the error that the SDK would make of it.
func statusAsError(resp *http.Response, err error) (*http.Response, error) {
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		return nil, runtime.NewResponseErrorWithErrorCode(resp, resp.Status)
	}
	return resp, err
}

// readAccount fetches the account's description. The SDK has no method for that, but signs such a
// request before a client's first call. So this makes a new client, and intercepts that request.
func (t *ownTransport) readAccount(ctx context.Context) (a account, err error) {
	signed, failed := make(chan *http.Request, 1), make(chan error, 1)
	client, err := t.newClient(func(req *policy.Request) (*http.Response, error) {
		if !isAccountRequest(req.Raw()) {
			return nil, errHiddenFromSDK
		}
		signed <- req.Raw().Clone(ctx)
		return noRegions(req.Raw()), nil
	})
	if err != nil {
		return a, err
	}
	go func() {
		if _, err := client.NewQueryDatabasesPager("", nil).NextPage(ctx); !errors.Is(err, errHiddenFromSDK) {
			failed <- err
		}
	}()
	select {
	case req := <-signed:
		resp, err := statusAsError(t.pool.Do(req)) //nolint:bodyclose // Reading it closes it.
		if err == nil {
			err = runtime.UnmarshalAsJSON(resp, &a)
		}
		return a, err
	case err := <-failed:
		return a, err
	case <-ctx.Done():
		return a, ctx.Err()
	}
}
