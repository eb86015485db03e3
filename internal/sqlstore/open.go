package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
)

// Open is [versa.Open] for the backend of one scheme, whose store is an S.
func Open[S driver.Store](ctx context.Context, scheme, url string, opts []versa.Option) (r versa.Repository, store S, err error) {
	if r, err = versa.Open(ctx, url, opts...); err != nil {
		return nil, store, err
	}
	store, ok := versa.Driver(r).(S)
	if !ok {
		_ = r.Close()
		return nil, store, Failure(versa.OpOpen, versa.ErrInvalid, fmt.Errorf("%[1]s.Open takes a %[1]s: URL; use versa.Open for any other", scheme))
	}
	return r, store, nil
}

// TableOf reads the URL parameters table and rls.
func TableOf(server string, params map[string]string) (sqlpolicy.Table, error) {
	if rls, err := strconv.ParseBool(cmp.Or(params["rls"], "false")); err != nil || rls {
		return sqlpolicy.Table{}, fmt.Errorf("%s has no row-level security, so it cannot enforce namespaces itself: leave out rls, or use PostgreSQL", server)
	}
	return sqlpolicy.ParseTable(params["table"])
}

// Borrowing checks what a constructor over the caller's own pool was given.
func Borrowing(db *sql.DB, table string, holdLimit time.Duration) (sqlpolicy.Table, driver.PoolPolicy, error) {
	if db == nil || holdLimit < 0 {
		return sqlpolicy.Table{}, driver.PoolPolicy{}, errors.New("the pool must not be nil, nor the hold limit negative")
	}
	name, err := sqlpolicy.ParseTable(table)
	return name, sqlpolicy.Pool(driver.PoolPolicy{MaxOpen: db.Stats().MaxOpenConnections, HoldLimit: holdLimit}, false), err
}

// Failure returns an error in the form that the core gives its own.
func Failure(op versa.Operation, kind, cause error) error {
	return &versa.Error{Op: op, Index: -1, Kind: kind, Err: cause}
}
