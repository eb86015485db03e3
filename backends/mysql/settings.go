package mysql

import (
	"context"

	"github.com/versa-store/versa/internal/sqlstore"
)

// By default a Galera node answers from the writes that it has applied so far.
// With syncWait, every kind of statement first waits for what the other nodes have committed.
const (
	syncWait      = "wsrep_sync_wait = @@wsrep_sync_wait | 15"
	lacksSyncWait = "@@wsrep_on AND (@@wsrep_sync_wait & 15) <> 15"
)

// ifKnown forgives a statement for naming a variable that the server does not have.
func ifKnown(err error) error {
	if is(err, codeUnknownVariable) {
		return nil
	}
	return err
}

// anyHolds reports whether one of the conditions on variables holds. Unlike SHOW
// VARIABLES, its queries are not subject to sql_select_limit or character_set_results.
func anyHolds(ctx context.Context, q sqlstore.Querier, conditions ...string) (holds bool, _ error) {
	for _, condition := range conditions {
		err := sqlstore.Each(ctx, q, "SELECT NULL FROM DUAL WHERE "+condition+" LIMIT 1", nil, []any{new(any)}, func() { holds = true })
		if err = ifKnown(err); err != nil || holds {
			return holds, err
		}
	}
	return false, nil
}

// quirks are the settings of a caller's pool that Versa must work around.
type quirks struct {
	// needsTransaction means that a lone statement would not commit, would read
	// what others have not committed, or would miss what they have.
	needsTransaction bool
	needsSyncWait    bool
}

func findQuirks(ctx context.Context, q sqlstore.Querier) (found quirks, err error) {
	if found.needsSyncWait, err = anyHolds(ctx, q, lacksSyncWait); err != nil || found.needsSyncWait {
		found.needsTransaction = true
		return found, err
	}
	found.needsTransaction, err = anyHolds(ctx, q,
		"@@autocommit = 0", "@@transaction_isolation = 'READ-UNCOMMITTED'", "@@tx_isolation = 'READ-UNCOMMITTED'")
	return found, err
}
