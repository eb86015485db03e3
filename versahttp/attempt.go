package versahttp

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/versa-store/versa/retry"
)

// How much of a body is held in memory so that its request can be sent again.
const (
	maxRequestBuffer  = 8 << 20
	maxResponseBuffer = 1 << 20
)

func isSafe(method string) bool {
	return method == "" || method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}

func canResend(req *http.Request) bool {
	return req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
}

// prepare returns a copy of req that is safe to repeat.
func prepare(req *http.Request) (*http.Request, error) {
	req = req.Clone(req.Context())
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if !isSafe(req.Method) && req.Header.Get(IdempotencyKeyHeader) == "" {
		req.Header.Set(IdempotencyKeyHeader, idempotencyKeyFor(req))
	}
	if canResend(req) {
		return req, nil
	}
	return req, bufferRequest(req)
}

// idempotencyKeyFor keeps the key across a redirect, before which an attempt may have been applied.
func idempotencyKeyFor(req *http.Request) string {
	if from := req.Response; from != nil && from.Request != nil {
		if key := from.Request.Header.Get(IdempotencyKeyHeader); key != "" {
			return key
		}
	}
	return rand.Text()
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

func closeBody(body io.Closer) {
	if body != nil {
		_ = body.Close()
	}
}

// bufferRequest sets GetBody, unless the body is too large to hold.
func bufferRequest(req *http.Request) error {
	body := req.Body
	stop := context.AfterFunc(req.Context(), func() { closeBody(body) }) // a pipe may never end
	head, err := io.ReadAll(io.LimitReader(body, maxRequestBuffer+1))
	if !stop() {
		req.Body = nil
		return req.Context().Err()
	}
	if err != nil {
		return fmt.Errorf("reading the request's body: %w", err)
	}
	req.Body = readCloser{io.MultiReader(bytes.NewReader(head), body), body.Close}
	if len(head) <= maxRequestBuffer {
		closeBody(body)
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(head)), nil }
		req.Body, _ = req.GetBody()
	}
	return nil
}

// send makes one attempt. The timeout stops when it returns, so it does not cut off a body that streams.
func send(ctx context.Context, base http.RoundTripper, req *http.Request, timeout time.Duration) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within the attempt timeout of %v", timeout)) })
	defer timer.Stop()
	resp, err := base.RoundTrip(req.WithContext(ctx))
	if err == nil && streams(resp) {
		body := resp.Body
		resp.Body = readCloser{body, func() error { defer cancel(nil); return body.Close() }}
		return resp, nil
	}
	defer cancel(nil)
	if err == nil && resp.StatusCode != http.StatusSwitchingProtocols {
		err = bufferResponse(resp)
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func streams(resp *http.Response) bool {
	return resp.StatusCode != http.StatusSwitchingProtocols && (resp.ContentLength < 0 || resp.ContentLength > maxResponseBuffer)
}

func bufferResponse(resp *http.Response) error {
	if resp.Body == nil {
		return nil
	}
	defer closeBody(resp.Body)
	body, err := io.ReadAll(resp.Body)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// failureOf returns nil for a response that is final, or else an error marked with its retry class.
func failureOf(resp *http.Response, err error) error {
	if err != nil {
		return retry.Mark(err, classOf(err))
	}
	class := retry.NotApplied
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable:
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		class = retry.PerhapsApplied
	default:
		return nil
	}
	return statusFailure(resp, class)
}

func statusFailure(resp *http.Response, class retry.Class) error {
	return retry.MarkAfter(fmt.Errorf("the last answer was %d", resp.StatusCode), class, retryAfter(resp.Header))
}

// isSilentOnEarlierAttempts reports a status that a service may give without having looked up the idempotency key.
func isSilentOnEarlierAttempts(status int) bool {
	return status >= http.StatusInternalServerError ||
		status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusProxyAuthRequired
}

func classOf(err error) retry.Class {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if untrusted || notTLS || isMalformedRequest(err) {
		return retry.Permanent
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return retry.NotApplied
	}
	return retry.PerhapsApplied
}

// isMalformedRequest goes by the text, since net/http gives these errors no type.
func isMalformedRequest(err error) bool {
	for _, prefix := range []string{"net/http: invalid ", "unsupported protocol scheme", "http: no Host in request URL"} {
		if strings.HasPrefix(err.Error(), prefix) {
			return true
		}
	}
	return false
}

// retryAfter reads Retry-After in either form. A date is taken by the server's own clock, if it shows that.
func retryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	when, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(h.Get("Date")); err == nil {
		return when.Sub(now)
	}
	return time.Until(when)
}
