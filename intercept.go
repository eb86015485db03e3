package versa

import (
	"context"
	"errors"

	"github.com/versa-store/versa/retry"
)

// An Operation names what a call does.
type Operation string

// The operations. A function over a Repository that is not here is made of these.
const (
	OpOpen      Operation = "open"
	OpGet       Operation = "get"
	OpGetMany   Operation = "get many"
	OpList      Operation = "list"
	OpCreate    Operation = "create"
	OpReplace   Operation = "replace"
	OpPut       Operation = "put"
	OpDelete    Operation = "delete"
	OpDeleteAny Operation = "delete any"
	OpUpdate    Operation = "update"
	OpCommit    Operation = "commit"
	OpTransact  Operation = "transact"
	OpSQL       Operation = "sql transaction"
	OpSweep     Operation = "sweep"

	// These two occur only as the Kind of an [Op].
	OpCheck       Operation = "check"
	OpCheckAbsent Operation = "check absent"
)

// An Interceptor wraps each call, each attempt, or both. A function must call
// next once, or return an error in its place. It must not change what it is shown.
// It takes effect once [Open] has returned, and so does not see the table's creation.
type Interceptor struct {
	Call func(ctx context.Context, call *Call, next func(context.Context) error) error
	// Attempt's error is treated as a backend's would be: see [retry.Mark].
	// Updates of one key that are written as one make their attempts on a
	// goroutine of their own, under no caller's context. The sweep that Close
	// makes belongs to no call either.
	Attempt func(ctx context.Context, attempt *Attempt, next func(context.Context) error) error
}

// A Call describes one call of a Repository.
type Call struct {
	Op        Operation
	Key       Key // as far as the call has one
	Namespace string
	System    string // the backend, as OpenTelemetry's db.system.name
	Table     string

	// These grow as the call goes on, and are final when next returns.

	Failures  int     // requests that failed
	Conflicts int     // races lost, and a conflict returned
	Settled   int     // writes whose fate had to be learnt from the trail
	Cost      float64 // request units on Cosmos DB, capacity units on DynamoDB
}

// An Attempt describes one request that a call makes to its backend.
type Attempt struct {
	Call     *Call
	Request  Request
	Number   int  // how many of the call's requests have failed, or met another writer at work, before this one
	Settling bool // it is sent to learn the fate of an earlier write
	Shared   int  // when next has returned, how many calls the request carried
}

// A Request is the kind of an [Attempt].
type Request string

// The kinds of request.
const (
	ReadRequest  Request = "read"
	WriteRequest Request = "write"
	ScanRequest  Request = "scan"
	SweepRequest Request = "sweep"

	// These two are made by InTx and WithConn. The caller's own SQL is no Attempt.
	BeginRequest  Request = "begin" // gets a connection, applies the session and starts any transaction
	CommitRequest Request = "commit"
)

var errNotPassedOn = errors.New("an interceptor returned nil, though next had failed or was not called")

// intercept runs the call inside interceptors, of which the first is outermost.
func (c *call) intercept(ctx context.Context, interceptors []Interceptor, body func(*call) error) error {
	if len(interceptors) == 0 {
		c.ctx = ctx
		return c.run(body)
	}
	next := func(ctx context.Context) error { return c.intercept(ctx, interceptors[1:], body) }
	if interceptors[0].Call == nil {
		return next(ctx)
	}
	return interceptors[0].Call(ctx, &c.Call, next)
}

// attempt makes one request inside the interceptors.
func attempt[T any](c *call, kind Request, send func(context.Context) reply[T]) (T, error) {
	if len(c.interceptors) == 0 {
		return account(c, send(c.ctx))
	}
	var value T
	answered := false
	a := &Attempt{Call: &c.Call, Request: kind, Number: c.Failures + c.yields, Settling: c.settling}
	err := a.intercept(c.ctx, c.interceptors, func(ctx context.Context) (err error) {
		r := send(ctx)
		value, err = account(c, r)
		a.Shared, answered = r.shared, err == nil
		return err
	})
	if err == nil && !answered {
		err = retry.Mark(errNotPassedOn, retry.PerhapsApplied)
	}
	return value, err
}

func (a *Attempt) intercept(ctx context.Context, interceptors []Interceptor, send func(context.Context) error) error {
	if len(interceptors) == 0 {
		return send(ctx)
	}
	next := func(ctx context.Context) error { return a.intercept(ctx, interceptors[1:], send) }
	if interceptors[0].Attempt == nil {
		return next(ctx)
	}
	return interceptors[0].Attempt(ctx, a, next)
}
