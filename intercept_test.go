package versa_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func TestInterceptorsStatsAndLogsFollowARetriedWrite(t *testing.T) {
	var events []string
	var log bytes.Buffer
	note := func(format string, args ...any) { events = append(events, fmt.Sprintf(format, args...)) }
	r := newRig(t, versa.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
		versa.WithInterceptor(versa.Interceptor{Call: func(ctx context.Context, c *versa.Call, next func(context.Context) error) error {
			note("%s %s", c.Op, c.Key.ID)
			err := next(ctx)
			note("failures %d, settled %d, %v", c.Failures, c.Settled, err)
			return err
		}}),
		versa.WithInterceptor(versa.Interceptor{Attempt: func(ctx context.Context, a *versa.Attempt, next func(context.Context) error) error {
			note("%s %d %v", a.Request, a.Number, a.Settling)
			return next(ctx)
		}}))
	r.next(errLost, func(func() []driver.Result) {})
	r.next(errLost, func(apply func() []driver.Result) { apply() })
	succeed(r.ours.Put(t.Context(), versa.Key{Partition: "p", ID: "ann@example.com"}, []byte(`1`)))

	want := []string{"put ann@example.com", "read 0 false", "write 0 false", "read 1 true", "write 1 true", "read 2 true", "failures 2, settled 1, <nil>"}
	if !slices.Equal(events, want) {
		t.Errorf("got %q, want %q", events, want)
	}
	if got, want := versa.StatsOf(r.ours), (versa.Stats{Calls: 1, Requests: 5, Retries: 1, Settled: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if text := log.String(); !strings.Contains(text, "retrying") || strings.Contains(text, "ann@") {
		t.Errorf("logged %q", text)
	}
}

func TestAnInterceptorCannotMakeUpASuccessfulAttempt(t *testing.T) {
	r := newRig(t, versa.WithInterceptor(versa.Interceptor{Attempt: func(ctx context.Context, a *versa.Attempt, next func(context.Context) error) error {
		if a.Number == 0 {
			return nil
		}
		return next(ctx)
	}}))
	if version := succeed(r.ours.Create(t.Context(), theKey, []byte(`1`))); string(version) != r.row().Version {
		t.Error("Create succeeded without being stored")
	}
}

func TestAnAttemptThatMeetsAnotherWriterIsNumbered(t *testing.T) {
	var numbers []int
	repo := succeed(versa.Open(t.Context(), "memory:", versa.WithInterceptor(versa.Interceptor{
		Attempt: func(ctx context.Context, attempt *versa.Attempt, next func(context.Context) error) error {
			if numbers = append(numbers, attempt.Number); len(numbers) < 3 {
				return retry.Contended(errors.New("busy"))
			}
			return next(ctx)
		},
	})))
	succeed(repo.Create(t.Context(), keyAt(0), []byte("1")))
	if !slices.Equal(numbers, []int{0, 1, 2}) {
		t.Errorf("the attempts were numbered %v", numbers)
	}
}
