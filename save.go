package versa

import (
	"context"
	"errors"

	"github.com/versa-store/versa/conflict"
	"github.com/versa-store/versa/internal/errs"
)

// Save stores mine, which is an edit of base, merged with whatever others have
// stored since. Two people who edit different fields both succeed.
//
// A field that both changed goes to resolve, which may be nil and may run more
// than once. If any stays in dispute, nothing is written, and the error is
// ErrConflict and holds a [*conflict.Error]. A record that has been deleted or
// has expired is ErrConflict too.
//
// Save is one Update. Of base it needs only the Key and the Value.
func Save(ctx context.Context, r Repository, base Record, mine []byte, resolve conflict.Resolver, opts ...WriteOption) (Record, error) {
	if base.Value == nil {
		return Record{}, describe(errs.Invalidf("the base has no value; pass the record that was read, or Create a new one"), OpUpdate, base.Key)
	}
	return r.Update(ctx, base.Key, func(theirs Record) ([]byte, error) {
		if theirs.Value == nil {
			return nil, describe(errDeletedMeanwhile, OpUpdate, base.Key)
		}
		merged, err := mergeEdits(base.Value, mine, theirs.Value, resolve)
		return merged, describe(err, OpUpdate, base.Key)
	}, opts...)
}

var errDeletedMeanwhile = errs.New(ErrConflict, errors.New("it no longer exists"))

// mergeEdits gives the failures of a merge their kinds. The resolver's own are returned as they are.
func mergeEdits(base, mine, theirs []byte, resolve conflict.Resolver) ([]byte, error) {
	merged, err := conflict.Merge(base, mine, theirs, resolve)
	switch {
	case errors.Is(err, conflict.ErrUnresolved):
		return nil, errs.New(ErrConflict, err)
	case errors.Is(err, conflict.ErrNotJSON):
		return nil, errs.New(ErrInvalid, err)
	}
	return merged, err
}
