package versa

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A call is the state of one call of a Repository, from its start to its result.
type call struct {
	Call
	*repository
	ctx      context.Context
	backoff  retry.Backoff
	settling bool // a write's fate is being learnt: that is outside the budget, and outlasts Close
	unshared bool // it shares no request with other calls
	durable  bool // its reads wait for the server's standby

	pausedInLine bool      // its last round was in a line, which pauses for it after a lost race
	combinable   bool      // it may be written as one with other updates of its key
	receipt      *receipt  // nil without an idempotency key
	yields       int       // requests that met another writer at work
	firstLoss    time.Time // of either kind
	losses       int       // races lost so far
}

// do runs body as one call, inside the interceptors.
func (r *repository) do(ctx context.Context, op Operation, key Key, body func(*call) error) error {
	c := r.newCall(ctx, op, key)
	if len(r.interceptors) == 0 {
		return c.run(body)
	}
	return c.intercept(ctx, r.interceptors, body)
}

func (r *repository) newCall(ctx context.Context, op Operation, key Key) *call {
	return &call{
		Call:       Call{Op: op, Key: key, Namespace: r.namespace, System: r.limits.System, Table: r.limits.Table},
		repository: r,
		ctx:        ctx,
		backoff:    retry.Backoff{Policy: r.retry},
	}
}

func (c *call) run(body func(*call) error) error {
	err := c.begin()
	if err == nil {
		err = body(c)
	}
	if e, ok := undescribed(err); ok && errors.Is(e.Kind, ErrConflict) {
		c.countConflict()
	}
	return describe(err, c.Op, c.Key)
}

func (c *call) begin() error {
	if err := c.usable(); err != nil {
		return err
	}
	if err := c.ctx.Err(); err != nil {
		return failure(nil, err)
	}
	if policy, ok := retry.FromContext(c.ctx); ok && !c.inTx {
		if err := policy.Validate(); err != nil {
			return failure(ErrInvalid, err)
		}
		c.backoff.Policy, c.unshared = policy.Or(c.retry), true
	}
	c.counts.calls.Add(1)
	c.budget.Called()
	return nil
}

// storedKey returns where the call's namespace keeps a record.
func (c *call) storedKey(key Key) driver.Key {
	return driver.Key{Namespace: c.namespace, Partition: key.Partition, ID: key.ID}
}

// persist repeats a request that is harmless to repeat, until it succeeds or the policy ends.
func (c *call) persist(request func() error) error {
	if !c.settling {
		if !c.gate.enter() {
			return failure(ErrClosed, nil)
		}
		defer c.gate.leave()
	}
	for {
		err := request()
		if err == nil {
			return nil
		}
		if err := c.pause(err); err != nil {
			return err
		}
	}
}

// pause waits before the retry of a failed request, or returns why there will be none.
func (c *call) pause(cause error) error {
	if err := c.ctx.Err(); err != nil {
		return failure(nil, joinContext(err, cause))
	}
	if retry.IsContended(cause) && c.backoff.Policy.MaxAttempts > 1 {
		return c.giveWay(cause)
	}
	if c.Failures++; retry.ClassOf(cause) == retry.Permanent {
		return failure(nil, cause)
	}
	budget := c.budget
	if c.settling {
		budget = nil
	}
	err := c.backoff.Wait(cause, budget, func(wait time.Duration) error { return c.waitAfter(wait, cause) })
	switch {
	case err == nil:
		c.noteRetry(cause)
	case errors.Is(err, retry.ErrPolicySpent):
		return failure(ErrUnavailable, fmt.Errorf("attempt %d failed: %w", c.Failures, cause))
	case errors.Is(err, retry.ErrBudgetSpent):
		return failure(ErrUnavailable, joinCauses(err, cause))
	}
	return err
}

// joinContext keeps the last failure beside the context's error, since it is often why time ran out.
func joinContext(ctxErr, cause error) error {
	if errors.Is(cause, ctxErr) {
		return cause
	}
	return joinCauses(ctxErr, cause)
}

func (c *call) noteRetry(cause error) {
	c.counts.retries.Add(1)
	c.logger.LogAttrs(c.ctx, slog.LevelInfo, "versa: retrying",
		slog.String("op", string(c.Op)), slog.Int("attempt", c.Failures),
		slog.String("class", retry.ClassOf(cause).String()), slog.String("cause", cause.Error()))
}

func (c *call) waitAfter(wait time.Duration, cause error) error {
	err := c.sleep(wait)
	if err != nil && c.ctx.Err() != nil {
		return failure(nil, joinContext(c.ctx.Err(), cause))
	}
	return err
}

func (c *call) sleep(d time.Duration) error {
	closing := c.gate.closing
	if c.settling {
		closing = nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-c.ctx.Done():
		return failure(nil, c.ctx.Err())
	case <-closing:
		return failure(ErrClosed, nil)
	}
}
