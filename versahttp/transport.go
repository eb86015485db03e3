package versahttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/retry"
)

// A Transport retries requests that fail on the way or get 408, 429, 502, 503 or
// 504. It gives each unsafe request an Idempotency-Key, unless that has one, so
// use it only with services that honour the header.
//
// When it gives up it returns the last response, or else versa.ErrUnavailable.
// If an unsafe request may have been applied and no response says so, the error
// is versa.ErrOutcomeUnknown.
//
// The zero Transport is ready and safe for concurrent use. It holds the retry
// budget, so keep one for each service, and do not copy it.
type Transport struct {
	// Base sends the requests. Nil is http.DefaultTransport.
	Base http.RoundTripper
	// Policy overrides [retry.Default], as [retry.WithPolicy] overrides it. An
	// attempt lasts until the headers, and any body of a stated length up to
	// 1 MiB, have come. Other bodies stream, and are not retried.
	Policy retry.Policy

	budget retry.Budget
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	override, _ := retry.FromContext(req.Context())
	policy := override.Or(t.Policy).Or(retry.Default())
	req, err := prepare(req)
	if err == nil {
		err = policy.Validate()
	}
	if err != nil {
		closeBody(req.Body)
		return nil, fmt.Errorf("versahttp: %w", err)
	}
	if !canResend(req) {
		policy.MaxAttempts, policy.AttemptTimeout = 1, math.MaxInt64 // a long upload has only its context to bound it
	}
	t.budget.Called()
	x := exchange{transport: t, req: req, backoff: retry.Backoff{Policy: policy}, maybeApplied: redirectsUnknownWrite(req)}
	return x.run()
}

// exchangeKey finds its exchange in the context of an attempt.
type exchangeKey struct{}

// redirectsUnknownWrite reports whether req follows a redirect of a write that may have been applied.
func redirectsUnknownWrite(req *http.Request) bool {
	if req.Response == nil || req.Response.Request == nil || isSafe(req.Method) {
		return false
	}
	before, ok := req.Response.Request.Context().Value(exchangeKey{}).(*exchange)
	return ok && before.maybeApplied
}

// CloseIdleConnections passes on the call of [http.Client.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.Base}).CloseIdleConnections()
}

// An exchange is one request on its way through its attempts.
type exchange struct {
	transport    *Transport
	req          *http.Request
	backoff      retry.Backoff
	maybeApplied bool // an attempt of an unsafe request may have been applied
}

func (x *exchange) run() (*http.Response, error) {
	for {
		resp, failure := x.attempt()
		if failure == nil {
			x.transport.budget.Succeeded()
			if x.maybeApplied && isSilentOnEarlierAttempts(resp.StatusCode) {
				return x.giveUp(resp, statusFailure(resp, retry.Permanent))
			}
			return resp, nil
		}
		err := x.backoff.Wait(failure, &x.transport.budget, func(wait time.Duration) error {
			if !hasTime(x.req.Context(), wait) {
				return retry.ErrPolicySpent
			}
			if resp != nil && streams(resp) { // it holds a connection
				closeBody(resp.Body)
				resp = nil
			}
			return retry.Sleep(x.req.Context(), wait)
		})
		if errors.Is(err, retry.ErrPolicySpent) || errors.Is(err, retry.ErrBudgetSpent) {
			return x.giveUp(resp, failure)
		}
		if err == nil {
			err = x.rewind()
		}
		if err != nil {
			return x.giveUp(nil, retry.Mark(err, retry.Permanent))
		}
	}
}

// attempt counts the copies written, since net/http itself resends a request with
// an idempotency key when a reused connection breaks, and reports only on the last.
func (x *exchange) attempt() (resp *http.Response, failure error) {
	var written atomic.Int32
	ctx := httptrace.WithClientTrace(context.WithValue(x.req.Context(), exchangeKey{}, x), &httptrace.ClientTrace{WroteHeaders: func() { written.Add(1) }})
	resp, err := send(ctx, cmp.Or(x.transport.Base, http.DefaultTransport), x.req, x.backoff.Policy.AttemptTimeout)
	if failure = failureOf(resp, err); !isSafe(x.req.Method) {
		unanswered := written.Load() > 1 || (written.Load() == 1 && resp == nil)
		x.maybeApplied = x.maybeApplied || unanswered || (failure != nil && retry.ClassOf(failure) == retry.PerhapsApplied)
	}
	return resp, failure
}

func hasTime(ctx context.Context, wait time.Duration) bool {
	deadline, limited := ctx.Deadline()
	return ctx.Err() == nil && (!limited || time.Until(deadline) > wait)
}

func (x *exchange) rewind() (err error) {
	if x.req.GetBody != nil {
		x.req = x.req.WithContext(x.req.Context()) // the last attempt may still be reading the old one
		x.req.Body, err = x.req.GetBody()
	}
	return err
}

// giveUp never lets a last refusal hide that an earlier attempt may have been applied.
func (x *exchange) giveUp(resp *http.Response, failure error) (*http.Response, error) {
	class := retry.ClassOf(failure)
	if resp != nil {
		if !x.maybeApplied || class == retry.PerhapsApplied {
			return resp, nil
		}
		closeBody(resp.Body)
	}
	switch {
	case x.maybeApplied:
		return nil, fmt.Errorf("%w: %w", versa.ErrOutcomeUnknown, failure)
	case class == retry.Permanent || x.req.Context().Err() != nil:
		return nil, failure
	}
	return nil, fmt.Errorf("%w: %w", versa.ErrUnavailable, failure)
}
