package retry

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// A Policy bounds the attempts of one call. Each field takes its value from the
// first of these in which it is not zero: the context's policy, the repository's,
// the backend's, and [Default].
type Policy struct {
	MaxAttempts    int           // the first one included, so 1 turns retries off
	MaxElapsed     time.Duration // no retry starts later than this after the first failure
	BaseDelay      time.Duration // the wait before the first retry; it doubles with each one
	MaxDelay       time.Duration // where the doubling stops; a server's own retry-after may pass it
	AttemptTimeout time.Duration // the limit for each request
}

// Default returns the policy of a backend that has none of its own.
func Default() Policy {
	return Policy{
		MaxAttempts:    12,
		MaxElapsed:     15 * time.Second,
		BaseDelay:      10 * time.Millisecond,
		MaxDelay:       750 * time.Millisecond,
		AttemptTimeout: 5 * time.Second,
	}
}

// Or returns p with its zero fields taken from defaults.
func (p Policy) Or(defaults Policy) Policy {
	return Policy{
		MaxAttempts:    cmp.Or(p.MaxAttempts, defaults.MaxAttempts),
		MaxElapsed:     cmp.Or(p.MaxElapsed, defaults.MaxElapsed),
		BaseDelay:      cmp.Or(p.BaseDelay, defaults.BaseDelay),
		MaxDelay:       cmp.Or(p.MaxDelay, defaults.MaxDelay),
		AttemptTimeout: cmp.Or(p.AttemptTimeout, defaults.AttemptTimeout),
	}
}

// Validate reports a policy that cannot be followed.
func (p Policy) Validate() error {
	if p.MaxAttempts < 0 || min(p.MaxElapsed, p.BaseDelay, p.MaxDelay, p.AttemptTimeout) < 0 {
		return errors.New("the retry policy has a negative field; leave it zero for the default")
	}
	return nil
}

type policyKey struct{}

// WithPolicy overrides the policy for calls made with the returned context.
func WithPolicy(ctx context.Context, p Policy) context.Context {
	outer, _ := FromContext(ctx)
	return context.WithValue(ctx, policyKey{}, p.Or(outer))
}

// FromContext returns the override that [WithPolicy] set, if there is one.
func FromContext(ctx context.Context) (Policy, bool) {
	p, ok := ctx.Value(policyKey{}).(Policy)
	return p, ok
}
