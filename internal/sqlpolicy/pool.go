// Package sqlpolicy holds what the PostgreSQL and MySQL backends share without
// any SDK: the policy of their pools, table names, and the wording of errors.
package sqlpolicy

import (
	"context"
	"time"

	"github.com/versa-store/versa/driver"
)

// Pool returns p with its zero fields taken from the defaults for a SQL server.
//
// In the serverless profile a backend must also run nothing between calls, so
// ValidateEvery is zero there unless the user has set it.
func Pool(p driver.PoolPolicy, serverless bool) driver.PoolPolicy {
	defaults := driver.PoolPolicy{
		MaxOpen:         10,
		WaitTimeout:     5 * time.Second,
		IdleTimeout:     30 * time.Second,
		Lifetime:        30 * time.Minute,
		ValidateAfter:   time.Second,
		ValidateEvery:   10 * time.Second,
		ValidateTimeout: time.Second,
		HoldLimit:       10 * time.Minute,
	}
	if serverless {
		defaults.MaxOpen, defaults.ValidateEvery = 2, 0
	}
	defaults.LifetimeJitter = p.Or(defaults).Lifetime / 10
	return p.Or(defaults)
}

// LimitWait returns the context in which to wait about limit for a connection. A timer is
// costly compared with a lookup, so it starts none if ctx has a deadline that is near enough.
func LimitWait(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= limit+limit/8 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, limit)
}
