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
		return nil, store, InvalidOpen(fmt.Errorf("%[1]s.Open takes a %[1]s: URL; use versa.Open for any other", scheme))
	}
	return r, store, nil
}

// TableOf reads the URL parameter table, for a server that must refuse rls=true.
func TableOf(server string, params map[string]string) (sqlpolicy.Table, error) {
	if rls, err := strconv.ParseBool(cmp.Or(params["rls"], "false")); err != nil || rls {
		return sqlpolicy.Table{}, fmt.Errorf("%s has no row-level security, so it cannot enforce namespaces itself: leave out rls, or use PostgreSQL", server)
	}
	return sqlpolicy.ParseTable(params["table"])
}

// Borrowing checks the arguments of a constructor over the caller's own pool, and returns its table and policy.
func Borrowing(db *sql.DB, table string, holdLimit time.Duration) (sqlpolicy.Table, driver.PoolPolicy, error) {
	if db == nil || holdLimit < 0 {
		return sqlpolicy.Table{}, driver.PoolPolicy{}, errors.New("the pool must not be nil, nor the hold limit negative")
	}
	name, err := sqlpolicy.ParseTable(table)
	return name, sqlpolicy.Pool(driver.PoolPolicy{MaxOpen: db.Stats().MaxOpenConnections, HoldLimit: holdLimit}, false), err
}

// InvalidOpen returns the error of a constructor's bad argument, in the form that the core gives its own.
func InvalidOpen(cause error) error {
	return &versa.Error{Op: versa.OpOpen, Index: -1, Kind: versa.ErrInvalid, Err: cause}
}
