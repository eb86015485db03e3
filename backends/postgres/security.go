package postgres

import (
	"slices"

	"github.com/versa-store/versa/driver"
)

// Under row-level security a transaction sees only the rows of its scope, which
// is a local setting: one namespace, or all of them for sweeping, copying and a commit with another's queue.
// The prefix keeps the default namespace apart from a setting that was reset.
const (
	policyName      = "versa_namespaces"
	namespacePrefix = "namespace:"
	allNamespaces   = "all"

	policySQL = `ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
DROP POLICY IF EXISTS ` + policyName + ` ON {table};
CREATE POLICY ` + policyName + ` ON {table}
    USING (current_setting('versa.scope', true) IN ('` + namespacePrefix + `' || namespace, '` + allNamespaces + `'));
`

	// enterSQL sets the scope to $1. If policies do not bind the current role it
	// names no setting, and so fails before the statements that follow can run.
	enterSQL  = "SELECT set_config(" + scopeName + ", $1::text, true)"
	scopeName = "CASE WHEN row_security_active('{table}'::regclass) THEN 'versa.scope' END"

	// enterRow is a further column that sets the scope to its row's namespace, so that one statement can
	// serve a batch of many namespaces. It takes the place of {enter}. The server evaluates it anew for each row, and
	// before a LATERAL subquery of that row. Nothing that changes the scope may come between those two.
	// A plan that wrote a row any later would find it hidden or be denied, and the core would send that write alone.
	enterRow = ", set_config((SELECT " + scopeName + "), '" + namespacePrefix + "' || namespace, true) AS scope"

	// noTriggerSQL fails, and so undoes a batch of many namespaces, if the table has a user's trigger. The server runs
	// AFTER triggers when the statement or the transaction ends, and so in the scope of the last row rather than their own.
	// It is sent before the writes, so that no trigger runs. It is sent again after them, to see one that was created while
	// they waited for the table. That takes READ COMMITTED, so such a batch sets it whatever the default is.
	noTriggerSQL = "SELECT ('" + triggerFound + " ' || tgname)::int FROM pg_trigger WHERE tgrelid = '{table}'::regclass AND NOT tgisinternal"
	triggerFound = "Versa will not batch several namespaces, because of the trigger"
)

// enter appends the step, if one is needed, that lets later ones see a namespace.
func (t *table) enter(steps []step, namespace string) []step {
	if t.sql.enter == nil {
		return steps
	}
	return append(steps, step{statement: t.sql.enter, args: [][]byte{[]byte(namespacePrefix + namespace)}})
}

// enterAll is enter for every namespace.
func (t *table) enterAll(steps []step) []step {
	if t.sql.enter == nil {
		return steps
	}
	return append(steps, step{statement: t.sql.enter, args: [][]byte{[]byte(allNamespaces)}})
}

// enterFor is enter for one commit. That spans namespaces only if it has a row of another's queue.
func (t *table) enterFor(steps []step, swaps []driver.Swap) []step {
	if t.sql.enter != nil && spansNamespaces(swaps) {
		return t.enterAll(steps)
	}
	return t.enter(steps, swaps[0].Row.Key.Namespace)
}

func spansNamespaces(swaps []driver.Swap) bool {
	return slices.ContainsFunc(swaps, func(s driver.Swap) bool { return s.Row.Key.Namespace != swaps[0].Row.Key.Namespace })
}
