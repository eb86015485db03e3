package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/connstr"
)

// Run runs the checks, one at a time. If ctx ends it stops, removes its scratch
// table, and reports the checks that it finished.
func Run(ctx context.Context, target Target, opts ...Option) Report {
	return runSuite(ctx, target, gather(opts), func(_ Check, run func() Result) { run() })
}

// Test runs each check as a subtest, so that go test's -run and -skip choose among them.
func Test(t *testing.T, target Target, opts ...Option) Report {
	t.Helper()
	ctx, cancel := beforeDeadline(t)
	defer cancel()
	report := runSuite(ctx, target, gather(opts), func(check Check, run func() Result) {
		t.Run(check.Name, func(t *testing.T) {
			switch result := run(); result.Status {
			case Failed:
				t.Error(result.explained())
			case NotApplicable:
				t.Skip(result.Detail)
			case Passed:
			}
		})
	})
	if report.Err != nil {
		t.Error(report.Err)
	}
	return report
}

// beforeDeadline ends in time to remove the scratch table, which go test's own timeout would leave behind.
func beforeDeadline(t *testing.T) (context.Context, context.CancelFunc) {
	deadline, limited := t.Deadline()
	if !limited {
		return context.WithCancel(t.Context())
	}
	margin := min(2*windDownTime, time.Until(deadline)/10)
	return context.WithDeadlineCause(t.Context(), deadline.Add(-margin), errors.New("go test's -timeout is nearly up"))
}

// runSuite offers each wanted check to visit, which may run it.
func runSuite(ctx context.Context, target Target, s settings, visit func(Check, func() Result)) Report {
	report := Report{Name: cmp.Or(target.Name, schemeOf(target.URL)), Server: target.Server, Started: time.Now()}
	checks := slices.DeleteFunc(Checks(), func(c Check) bool { return !s.wanted(c) })
	hide := secretHider(target.URL)
	err := errors.New("no check was chosen")
	if len(checks) > 0 {
		err = inScratchTable(ctx, &target, func(url string) {
			report.Faults = hide(faultSite(url))
			for _, check := range checks {
				if ctx.Err() != nil {
					return
				}
				visit(check, func() Result {
					result := runCheck(ctx, &target, url, check, s.timeout)
					result.Detail = hide(result.Detail)
					if ctx.Err() == nil {
						report.Results = append(report.Results, result)
						s.progress(result)
					}
					return result
				})
			}
		})
	}
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		report.Err = hiddenError{hide(err.Error()), err}
	}
	report.Server, report.Elapsed = hide(report.Server), time.Since(report.Started)
	return report
}

// windDownTime is how long a check has to notice that its context has ended.
const windDownTime = 10 * time.Second

func runCheck(ctx context.Context, target *Target, tableURL string, check Check, timeout time.Duration) Result {
	started := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the check did not finish in %v", timeout))
	defer cancel()
	done := make(chan *verdict, 1)
	go func() { done <- newEnv(ctx, target, tableURL).run(check) }()
	result := Result{Check: check, Status: Passed}
	if v := awaitVerdict(ctx, done); v != nil {
		result.Status, result.Detail = v.status, v.detail
	}
	if result.Status == Failed {
		result.KnownBug = target.KnownBugs[check.Name]
	}
	result.Elapsed = time.Since(started)
	return result
}

// awaitVerdict abandons a check that is stuck in a backend, so that the rest can run.
func awaitVerdict(ctx context.Context, done <-chan *verdict) *verdict {
	select {
	case v := <-done:
		return v
	case <-ctx.Done():
	}
	detail := context.Cause(ctx).Error()
	select {
	case v := <-done:
		if v != nil {
			detail += ": " + v.detail
		}
	case <-time.After(windDownTime):
		detail += ", and did not stop when its context ended"
	}
	return &verdict{Failed, detail}
}

func schemeOf(url string) string {
	if u, _, err := connstr.ParseURL(url); err == nil {
		if _, known := driver.Lookup(u.Scheme); known { // any other may be part of a password
			return u.Scheme
		}
	}
	return "unknown"
}
