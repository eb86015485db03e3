package mysql

import (
	"context"

	"github.com/versa-store/versa/internal/sqlstore"
)

// namesUTF8 is what the driver asks for as it logs in, which a server may ignore and its init_connect undo.
const namesUTF8 = "NAMES utf8mb4 COLLATE utf8mb4_general_ci"

// ownSettings makes Versa's connections the same whatever the server's defaults. The
// character set comes first, since it decides how the other statements are read.
const ownSettings = "SET " + namesUTF8 + "; " + commit +
	"; SET autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = 18446744073709551615, " + shortLockWait +
	", @versa_silence = @@wait_timeout, @versa_read_only = " + readOnly + "; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"

// readOnly includes innodb_read_only, which is the only one of the two that Aurora's readers set.
const readOnly = "CONCAT(@@read_only, @@innodb_read_only)"

// ping fails, as autocommit cannot be 2, if the server has been demoted or promoted since the connection was opened.
const ping = "SET autocommit = IF(" + readOnly + " = @versa_read_only, 1, 2)"

// By default a Galera node answers from the writes that it has applied so far.
// With syncWait, every kind of statement first waits for what the other nodes have committed.
const (
	syncWait      = "wsrep_sync_wait = @@wsrep_sync_wait | 15"
	lacksSyncWait = "@@wsrep_on AND (@@wsrep_sync_wait & 15) <> 15"
)

// configure applies Versa's settings, and reports whether the server is a Galera node.
func configure(ctx context.Context, conn sqlstore.DriverConn) (galera bool, err error) {
	if _, err = conn.ExecContext(ctx, ownSettings, nil); err != nil {
		return false, err
	}
	_, err = conn.ExecContext(ctx, "SET @versa_galera = "+oneOrFail("@@wsrep_on")+", "+syncWait, nil)
	if is(err, codeUnknownVariable, codeOverflow) {
		return false, nil
	}
	return err == nil, err
}

// ifKnown ignores the error of a statement that names a variable which the server does not have.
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
	// This finds autocommit=0, the only mode in which a savepoint outlasts its statement.
	if err = sqlstore.Exec(ctx, q, "SAVEPOINT versa_probe", "RELEASE SAVEPOINT versa_probe"); !is(err, codeNoSavepoint) {
		return quirks{needsTransaction: true}, err
	}
	found.needsTransaction, err = anyHolds(ctx, q, "@@transaction_isolation = 'READ-UNCOMMITTED'", "@@tx_isolation = 'READ-UNCOMMITTED'")
	return found, err
}
