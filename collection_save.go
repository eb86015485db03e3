package versa

import (
	"context"
	"errors"

	"github.com/versa-store/versa/conflict"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/keep"
)

// A Dispute is a [Collection.Save] whose edit clashed with another. The error
// that holds it is also ErrConflict.
type Dispute[T any] struct {
	Base, Mine, Theirs T
	Merged             T                // Theirs, with those of my changes that are not in dispute
	Version            Version          // of Theirs
	Fields             []conflict.Field // each prints as its path, such as address.city

	cause *conflict.Error
}

func (d *Dispute[T]) Error() string { return d.cause.Error() }
func (d *Dispute[T]) Unwrap() error { return d.cause }

// Save stores mine, which is an edit of base, merged with whatever others have
// stored since, as the function [Save] does. If resolve, which may be nil, leaves
// a field in dispute, the error holds a *[Dispute].
//
// If base came from a read, the value as it was read counts, so mine may share
// its maps and slices. An Item that the caller makes needs a Key and a Value.
func (c *Collection[T]) Save(ctx context.Context, base Item[T], mine T, resolve conflict.Resolver, opts ...WriteOption) (Item[T], error) {
	return c.save(ctx, &base, &mine, opts, resolve, nil)
}

// SaveFunc is Save with a resolver that sees the whole dispute and returns the
// value to store. It may run more than once, and may return the dispute as its error.
func (c *Collection[T]) SaveFunc(ctx context.Context, base Item[T], mine T, resolve func(*Dispute[T]) (T, error), opts ...WriteOption) (Item[T], error) {
	return c.save(ctx, &base, &mine, opts, nil, resolve)
}

// save merges the three values as T encodes them, so that no dispute arises
// over spelling, or over members that T does not know.
func (c *Collection[T]) save(ctx context.Context, base *Item[T], mine *T, opts []WriteOption, byField conflict.Resolver, whole func(*Dispute[T]) (T, error)) (Item[T], error) {
	key := c.recordKey(base.Key)
	baseValue, err := c.valueAsRead(base)
	if err != nil {
		return Item[T]{}, err
	}
	return c.edit(ctx, base.Key, opts, func(value *T, current Record) error {
		if current.Value == nil {
			return describe(errDeletedMeanwhile, OpUpdate, key)
		}
		merged, err := mergeValues(&baseValue, mine, value, byField)
		if dispute, ok := errors.AsType[*Dispute[T]](err); ok {
			if dispute.Version = current.Version; whole != nil {
				merged, err = whole(dispute)
			}
			if errors.Is(err, dispute) {
				err = errs.New(ErrConflict, err)
			}
		}
		*value = merged
		return describe(err, OpUpdate, key)
	})
}

func (c *Collection[T]) valueAsRead(item *Item[T]) (T, error) {
	rec, ok := c.asRead(item)
	if !ok {
		return item.Value, nil
	}
	fresh, err := c.item(OpUpdate, rec)
	return fresh.Value, err
}

// mergeValues returns a bare *Dispute if fields stay in dispute.
func mergeValues[T any](base, mine, theirs *T, resolve conflict.Resolver) (merged T, err error) {
	var texts [3][]byte
	for i, value := range [...]*T{base, mine, theirs} {
		if texts[i], err = keep.Encode(value); err != nil {
			return merged, encodeFailure(err)
		}
	}
	text, err := mergeEdits(texts[0], texts[1], texts[2], resolve)
	if cause, ok := errors.AsType[*conflict.Error](err); ok {
		return merged, disputeOf[T](cause)
	}
	if err != nil {
		return merged, err
	}
	if merged, err = keep.Decode[T](text); err != nil {
		return merged, errs.Invalidf("the merged value does not decode: %w", err)
	}
	return merged, nil
}

// disputeOf decodes each value anew, so that they share no memory with the caller's or each other.
func disputeOf[T any](cause *conflict.Error) error {
	d := &Dispute[T]{Fields: cause.Fields, cause: cause}
	merged, err := conflict.Merge(cause.Base, cause.Mine, cause.Theirs, conflict.Theirs)
	decode := func(text []byte) (value T) {
		if err == nil {
			value, err = keep.Decode[T](text)
		}
		return value
	}
	d.Base, d.Mine, d.Theirs, d.Merged = decode(cause.Base), decode(cause.Mine), decode(cause.Theirs), decode(merged)
	if err != nil {
		return errs.New(ErrConflict, errs.Join(cause, err))
	}
	return d
}
