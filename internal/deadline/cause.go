package deadline

import "context"

// WithoutCause returns ctx with its Err for its [context.Cause]. net/http returns
// that cause as the error of a request in flight, and in an errgroup it is another
// request's failure, which would pass for the server's answer to this one.
func WithoutCause(ctx context.Context) context.Context {
	return causeless{ctx, context.WithoutCancel(ctx)}
}

type causeless struct {
	context.Context
	values context.Context // in which context.Cause finds nothing
}

func (c causeless) Value(key any) any { return c.values.Value(key) }

// AfterFunc spares each child context a goroutine.
func (c causeless) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }
