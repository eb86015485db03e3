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

// An ownLink serves a client that this package made.
//
// The SDK has two habits that no option turns off. It asks for the account's
// regions before its first request, whatever the caller's deadline. And it
// resends after some failures, up to 120 times, sleeping through the deadline.
// So a policy beneath the SDK keeps both the regions and the failures from it.
type ownLink struct {
	pool    *httppool.Pool
	connect connector
	router  router
}

func newOwnLink(pool *httppool.Pool, connect connector, regions []string) *ownLink {
	l := &ownLink{pool: pool, connect: connect}
	l.router = router{preferred: regionNames(regions), readAccount: l.readAccount}
	return l
}

type policyFunc func(*policy.Request) (*http.Response, error)

func (f policyFunc) Do(req *policy.Request) (*http.Response, error) { return f(req) }

// newClient returns a client whose requests, once signed, go to last.
func (l *ownLink) newClient(last policyFunc) (*azcosmos.Client, error) {
	return l.connect(&azcosmos.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport:        l.pool,
		Retry:            policy.RetryOptions{MaxRetries: -1},
		PerRetryPolicies: []policy.Policy{last},
	}})
}

// A trip is what send and forward tell each other about one request, past the SDK.
type trip struct {
	host      string          // empty: the URL's own
	done      <-chan struct{} // of the caller's context
	forwarded bool
	err       error
}

type tripKey struct{}

var errWithheld = errors.New("the request failed")

func (l *ownLink) send(ctx context.Context, _ *azcosmos.ContainerClient, nearest bool, r request) (*http.Response, error) {
	t := &trip{host: l.router.hostFor(ctx, nearest), done: ctx.Done()}
	resp, err := r(context.WithValue(ctx, tripKey{}, t))
	switch {
	case t.err != nil:
		l.router.failed(t.host, t.err)
		return nil, t.err
	case err != nil && !t.forwarded && retry.ClassOf(err) == retry.PerhapsApplied:
		return nil, retry.Mark(err, retry.NotApplied)
	}
	return resp, err
}

// forward sends a request to its trip's region. It answers the SDK's own
// question about the account with one that has no regions.
func (l *ownLink) forward(req *policy.Request) (*http.Response, error) {
	raw := req.Raw()
	if isAccountRequest(raw) {
		return noRegions(raw), nil
	}
	t := raw.Context().Value(tripKey{}).(*trip)
	if t.forwarded = true; t.host != "" {
		raw.Host, raw.URL.Host = t.host, t.host
	}
	resp, err := statusAsError(req.Next())
	if t.err = err; err != nil {
		return nil, errWithheld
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

// readAccount asks the account about itself. The SDK signs that request only
// ahead of a client's first, so this makes a client and lets nothing else through.
func (l *ownLink) readAccount(ctx context.Context) (a account, err error) {
	signed, failed := make(chan *http.Request, 1), make(chan error, 1)
	client, err := l.newClient(func(req *policy.Request) (*http.Response, error) {
		if !isAccountRequest(req.Raw()) {
			return nil, errWithheld
		}
		signed <- req.Raw().Clone(ctx)
		return noRegions(req.Raw()), nil
	})
	if err != nil {
		return a, err
	}
	go func() {
		if _, err := client.NewQueryDatabasesPager("", nil).NextPage(ctx); !errors.Is(err, errWithheld) {
			failed <- err
		}
	}()
	select {
	case req := <-signed:
		return decodeAccount(l.pool.Do(req)) //nolint:bodyclose // Reading it closes it.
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
