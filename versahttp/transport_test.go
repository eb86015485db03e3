package versahttp_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/retry"
	"github.com/versa-store/versa/versahttp"
)

// Steps of a script that are not statuses.
const (
	refused = -1 - iota
	cut
	silent
)

// A script plays a server without a network. Its last step repeats.
type script struct {
	steps        []int
	header       http.Header
	keys, bodies []string
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	step := s.steps[min(len(s.keys), len(s.steps)-1)]
	s.keys = append(s.keys, r.Header.Get("Idempotency-Key"))
	if r.Body != nil {
		s.bodies = append(s.bodies, string(must(io.ReadAll(r.Body))))
	}
	switch step {
	case refused:
		return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
	case cut:
		return nil, io.ErrUnexpectedEOF
	case silent:
		<-r.Context().Done()
		return nil, context.Cause(r.Context())
	}
	return &http.Response{StatusCode: step, Header: s.header, Body: http.NoBody, Request: r}, nil
}

// do sends a body that only the transport can replay.
func do(ctx context.Context, transport http.RoundTripper, method, url, body string) (status int, err error) {
	req := must(http.NewRequestWithContext(ctx, method, url, io.MultiReader(strings.NewReader(body))))
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if len(req.Header) != 0 {
		return 0, errors.New("the caller's request was changed")
	}
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

const nowhere = "http://service.invalid/" // only ever given to a script

func TestWhatIsRetriedAndWhatIsReturned(t *testing.T) {
	for name, c := range map[string]struct {
		method       string
		steps        []int
		sent, status int
		err          error
	}{
		"every transient failure":  {"POST", []int{refused, cut, silent, 408, 429, 502, 503, 504, 201}, 9, 201, nil},
		"a conflict stands":        {"PUT", []int{412}, 1, 412, nil},
		"a 500 stands":             {"POST", []int{500}, 1, 500, nil},
		"the last refusal":         {"POST", []int{503}, 12, 503, nil},
		"never reached":            {"POST", []int{refused}, 12, 0, versa.ErrUnavailable},
		"cut, then unreachable":    {"DELETE", []int{cut, refused}, 12, 0, versa.ErrOutcomeUnknown},
		"in doubt, then refused":   {"PATCH", []int{504, 503}, 12, 0, versa.ErrOutcomeUnknown},
		"in doubt, then a 500":     {"POST", []int{cut, 500}, 2, 0, versa.ErrOutcomeUnknown},
		"in doubt, then shut out":  {"POST", []int{cut, 401}, 2, 0, versa.ErrOutcomeUnknown},
		"in doubt, then a verdict": {"PUT", []int{cut, 412}, 2, 412, nil},
		"still in doubt":           {"POST", []int{504}, 12, 504, nil},
		"a read is never doubted":  {"GET", []int{cut}, 12, 0, versa.ErrUnavailable},
		"a redirect in doubt":      {"POST", []int{cut, 307, 401}, 3, 0, versa.ErrOutcomeUnknown},
		"a redirect":               {"POST", []int{cut, 307, 200}, 3, 200, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{steps: c.steps, header: http.Header{"Location": {"/moved"}}}
			req := must(http.NewRequest(c.method, nowhere, strings.NewReader("body")))
			resp, err := (&http.Client{Transport: &versahttp.Transport{Base: s}}).Do(req)
			status := 0
			if err == nil {
				status = resp.StatusCode
				_ = resp.Body.Close()
			}
			if status != c.status || !errors.Is(err, c.err) || len(s.keys) != c.sent {
				t.Errorf("%s: got %d and %v after %d requests, want %d and %v after %d", name, status, err, len(s.keys), c.status, c.err, c.sent)
			}
			keys, bodies := slices.Compact(s.keys), slices.Compact(s.bodies)
			if len(keys) != 1 || (keys[0] == "") != (c.method == "GET") || !slices.Equal(bodies, []string{"body"}) {
				t.Errorf("%s: sent the keys %q and the bodies %q", name, keys, bodies)
			}
		})
	}
}

func TestKeysAreFreshUnlessTheCallerGivesOne(t *testing.T) {
	s := &script{steps: []int{200}}
	transport := &versahttp.Transport{Base: s}
	must(do(t.Context(), transport, "POST", nowhere, ""))
	must(do(t.Context(), transport, "POST", nowhere, ""))
	resp, err := transport.RoundTrip(request("POST", "", "Idempotency-Key:mine"))
	if err != nil || resp.Body.Close() != nil || s.keys[0] == s.keys[1] || s.keys[2] != "mine" {
		t.Errorf("sent the keys %q: %v", s.keys, err)
	}
}

func TestBodiesAreReplayedUpToALimit(t *testing.T) {
	for size, wantSent := range map[int]int{0: 2, 8 << 20: 2, 8<<20 + 2: 1} {
		s, body := &script{steps: []int{503, 200}}, strings.Repeat("x", size)
		must(do(t.Context(), &versahttp.Transport{Base: s}, "POST", nowhere, body))
		if !slices.Equal(s.bodies, slices.Repeat([]string{body}, wantSent)) {
			t.Errorf("%d bytes: sent %d times, want %d whole", size, len(s.bodies), wantSent)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]struct {
		status int
		wait   time.Duration
	}{
		"3": {200, 3 * time.Second}, "Mon, 01 Jan 2040 00:00:04 GMT": {200, 4 * time.Second},
		"soon": {200, 0}, "-1": {200, 0}, "3600": {429, 0}, "99999999999999999999": {429, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{steps: []int{429, 200}, header: http.Header{"Retry-After": {value}, "Date": {"Mon, 01 Jan 2040 00:00:00 GMT"}}}
			start := time.Now()
			status := must(do(t.Context(), &versahttp.Transport{Base: s}, "GET", nowhere, ""))
			if waited := time.Since(start); status != want.status || waited < want.wait || waited > want.wait*9/8+10*time.Millisecond {
				t.Errorf("%q: got %d after %v, want %v", value, status, waited, want)
			}
		})
	}
}

func TestAnOutageIsNotMultiplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: []int{503}}
		transport := &versahttp.Transport{Base: s}
		for range 1000 {
			must(do(t.Context(), transport, "GET", nowhere, ""))
		}
		if len(s.keys) >= 2000 {
			t.Errorf("1000 calls sent %d requests", len(s.keys))
		}
	})
}

func TestACrowdRidesOutABriefOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(300 * time.Millisecond)
		transport := &versahttp.Transport{Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			if time.Now().Before(back) {
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
			}
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})}
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				if status, err := do(t.Context(), transport, "GET", nowhere, ""); status != http.StatusOK {
					t.Errorf("got %d and %v", status, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestAClientsTimeoutDoesNotReadAsNothingWritten(t *testing.T) {
	for method, want := range map[string]int{"POST": 504, "GET": 503} {
		synctest.Test(t, func(t *testing.T) {
			client := &http.Client{Transport: &versahttp.Transport{Base: &script{steps: []int{silent}}}, Timeout: time.Second}
			_, err := client.Do(must(http.NewRequest(method, nowhere, nil))) //nolint:bodyclose // There is no response.
			if got := versahttp.Status(request("POST", ""), err); got != want {
				t.Errorf("%s: %v gives %d, want %d", method, err, got, want)
			}
		})
	}
}

func TestTheContextBoundsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: []int{503, 503, silent}}
		transport := &versahttp.Transport{Base: s, Policy: retry.Policy{MaxAttempts: 5}}
		if must(do(retry.WithPolicy(t.Context(), retry.Policy{MaxAttempts: 2}), transport, "POST", nowhere, "")) != 503 || len(s.keys) != 2 {
			t.Errorf("sent %d requests under a policy of 2", len(s.keys))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := do(ctx, transport, "POST", nowhere, ""); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, versa.ErrOutcomeUnknown) {
			t.Errorf("got %v, want both the deadline and an unknown outcome", err)
		}
		if _, err := do(ctx, transport, "POST", nowhere, ""); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, versa.ErrOutcomeUnknown) || len(s.keys) != 3 {
			t.Errorf("after the deadline, got %v with %d sent", err, len(s.keys))
		}
	})
}

func TestAStreamOutlastsTheAttemptTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &versahttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			body, w := io.Pipe()
			time.AfterFunc(time.Hour, func() { w.CloseWithError(r.Context().Err()) })
			return &http.Response{StatusCode: 200, ContentLength: -1, Body: body}, nil
		})}
		if _, err := do(t.Context(), transport, "GET", nowhere, ""); err != nil {
			t.Error(err)
		}
	})
}

func TestAStreamedRefusalIsClosedBeforeTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, w := io.Pipe()
		answers := []*http.Response{
			{StatusCode: 429, Header: http.Header{"Retry-After": {"3"}}, ContentLength: -1, Body: body},
			{StatusCode: 200, Body: http.NoBody},
		}
		transport := &versahttp.Transport{Base: roundTripFunc(func(*http.Request) (resp *http.Response, _ error) {
			resp, answers = answers[0], answers[1:]
			return resp, nil
		})}
		var call sync.WaitGroup
		call.Go(func() { must(do(t.Context(), transport, "GET", nowhere, "")) })
		start := time.Now()
		if _, err := w.Write([]byte("x")); !errors.Is(err, io.ErrClosedPipe) || time.Since(start) > 0 {
			t.Errorf("the body gave %v after %v", err, time.Since(start))
		}
		call.Wait()
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestWhatCannotSucceedIsSentOnce(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	for _, url := range []string{server.URL, strings.Replace(server.URL, "https", "ftp", 1)} {
		sent := 0
		_, err := do(t.Context(), &versahttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			sent++
			return new(http.Transport).RoundTrip(r)
		})}, "POST", url, "")
		if err == nil || errors.Is(err, versa.ErrOutcomeUnknown) || sent != 1 {
			t.Errorf("%s: got %v after %d attempts", url, err, sent)
		}
	}
}

func TestAResendByNetHTTPLeavesTheOutcomeInDoubt(t *testing.T) {
	var seen atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1) == 2 {
			panic(http.ErrAbortHandler) // on the connection that the first request left open
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	transport := &versahttp.Transport{Base: server.Client().Transport, Policy: retry.Policy{MaxAttempts: 1}}
	must(do(t.Context(), transport, "POST", server.URL, "x"))
	if _, err := do(t.Context(), transport, "POST", server.URL, "x"); !errors.Is(err, versa.ErrOutcomeUnknown) {
		t.Errorf("got %v, want an unknown outcome", err)
	}
}
