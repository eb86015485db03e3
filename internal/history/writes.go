package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/versa-store/versa"
)

// maybeTwice makes a write, and now and then repeats it under one idempotency
// key, as a redelivery would. The two must act as one call.
func maybeTwice[T comparable](c *client, write func(...versa.WriteOption) (T, error)) (T, error) {
	if c.random.IntN(6) > 0 {
		return write()
	}
	key := versa.IdempotencyKey(fmt.Sprint("call ", c.values.Add(1)))
	first, firstErr := write(key)
	if firstErr != nil && !errors.Is(firstErr, versa.ErrOutcomeUnknown) {
		return first, firstErr
	}
	second, err := write(key)
	switch {
	case isCleanFailure(err), firstErr == nil && errors.Is(err, versa.ErrOutcomeUnknown):
		return first, firstErr
	case firstErr == nil && err != nil:
		c.problemf("a call succeeded, and its repeat failed: %w", err)
	case firstErr == nil && second != first:
		c.problemf("a call returned %v, and its repeat %v", first, second)
	}
	return second, err
}

// A plannedOp is an Op with what it means in the model.
type plannedOp struct {
	versa.Op
	saw, wrote []cell
}

// planOp picks an Op for a key from what the client last saw of it.
func (c *client) planOp(key int, checks bool) plannedOp {
	known, k := c.known[key], c.key(key)
	v, text := c.newValue()
	saw, stores, deletes := []cell{{key, known.value}}, []cell{{key, v}}, []cell{{key, absent}}
	switch n := c.random.IntN(10); {
	case n < 2:
		return plannedOp{versa.PutOp(k, text), nil, stores}
	case n < 3:
		return plannedOp{versa.DeleteAnyOp(k), nil, deletes}
	case n < 6 && checks && known.value == absent:
		return plannedOp{versa.CheckAbsentOp(k), saw, nil}
	case n < 6 && checks:
		return plannedOp{versa.CheckOp(k, known.version), saw, nil}
	case known.value == absent:
		return plannedOp{versa.CreateOp(k, text), saw, stores}
	case n < 8:
		return plannedOp{versa.ReplaceOp(k, text, known.version), saw, stores}
	}
	return plannedOp{versa.DeleteOp(k, known.version), saw, deletes}
}

type versions [keyCount]versa.Version

func (c *client) single(ctx context.Context) {
	op := c.planOp(c.random.IntN(keyCount), false)
	c.write(string(op.Kind()), []plannedOp{op}, func(opts ...versa.WriteOption) (vs versions, err error) {
		switch op.Kind() {
		case versa.OpCreate:
			vs[0], err = c.repo.Create(ctx, op.Key(), op.Value(), opts...)
		case versa.OpReplace:
			vs[0], err = c.repo.Replace(ctx, op.Key(), op.Value(), op.Expected(), opts...)
		case versa.OpPut:
			vs[0], err = c.repo.Put(ctx, op.Key(), op.Value(), opts...)
		case versa.OpDelete:
			err = c.repo.Delete(ctx, op.Key(), op.Expected(), opts...)
		default:
			err = c.repo.DeleteAny(ctx, op.Key(), opts...)
		}
		return vs, err
	})
}

func (c *client) commit(ctx context.Context) {
	var planned []plannedOp
	var ops []versa.Op
	for _, key := range c.someKeys() {
		op := c.planOp(key, true)
		planned, ops = append(planned, op), append(ops, op.Op)
	}
	c.write("commit", planned, func(opts ...versa.WriteOption) (vs versions, err error) {
		got, err := c.repo.Commit(ctx, ops, opts...)
		copy(vs[:], got)
		return vs, err
	})
}

func (c *client) someKeys() []int {
	return c.random.Perm(keyCount)[:2+c.random.IntN(keyCount-1)]
}

// write records a call that applies ops, or is refused for the one that its error names.
func (c *client) write(name string, ops []plannedOp, call func(...versa.WriteOption) (versions, error)) {
	start := c.ticks.Add(1)
	vs, err := maybeTwice(c, call)
	if e, ok := errors.AsType[*versa.Error](err); ok && errors.Is(err, versa.ErrConflict) {
		if missed := ops[max(0, e.Index)].saw; missed != nil {
			c.finish(start, step{name: name, missed: missed}, nil)
			return
		}
	}
	s := step{name: name}
	for i, op := range ops {
		s.saw, s.wrote = append(s.saw, op.saw...), append(s.wrote, op.wrote...)
		if err == nil && op.wrote != nil {
			c.see(op.wrote[0].key, op.wrote[0].value, vs[i])
		}
	}
	c.finish(start, s, err)
}
