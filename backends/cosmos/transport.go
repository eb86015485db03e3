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

func newOwnTransport(pool *httppool.Pool, connect connector, regions []string) *ownTransport {
	t := &ownTransport{pool: pool, connect: connect}
	t.router = router{preferred: regionNames(regions), readAccount: t.readAccount}
	return t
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

func (t *ownTransport) send(ctx context.Context, _ *azcosmos.ContainerClient, nearest bool, r request) (*http.Response, error) {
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
		return decodeAccount(t.pool.Do(req)) //nolint:bodyclose // Reading it closes it.
	case err := <-failed:
		return a, err
	case <-ctx.Done():
		return a, ctx.Err()
	}
}

func decodeAccount(resp *http.Response, err error) (a account, _ error) {
	if resp, err = statusAsError(resp, err); err == nil { //nolint:bodyclose // Reading it closes it.
		err = runtime.UnmarshalAsJSON(resp, &a)
	}
	return a, err
}
