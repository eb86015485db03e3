package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// SQLSTATE codes, from the manual's appendix "PostgreSQL Error Codes".
const (
	protocolViolation    = "08P01" // also every failure of PgBouncer's own
	notSupported         = "0A000"
	nullNotAllowed       = "22004"
	divisionByZero       = "22012"
	invalidText          = "22P02"
	uniqueViolation      = "23505"
	readOnlyTransaction  = "25006"
	unknownStatement     = "26000"
	invalidTermination   = "2D000"
	unknownDatabase      = "3D000"
	unknownSchema        = "3F000"
	serializationFailure = "40001"
	completionUnknown    = "40003"
	deadlockDetected     = "40P01"
	noPrivilege          = "42501"
	unknownColumn        = "42703"
	duplicateObject      = "42710"
	unknownTable         = "42P01"
	duplicateStatement   = "42P05"
	duplicateSchema      = "42P06"
	duplicateTable       = "42P07"
	tooManyConnections   = "53300"
	lockNotAvailable     = "55P03"
)

// codeOf returns the SQLSTATE in err, or "".
func codeOf(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// hasPrefix reports whether code starts with one of prefixes, which may be classes or whole codes.
func hasPrefix(code string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}

// classOf classifies the failure of a request that commits by itself. Only an ERROR
// proves a rollback: whatever ends the connection may have followed the commit.
func classOf(err error) retry.Class {
	e, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok && pgconn.SafeToRetry(err):
		return retry.NotApplied
	case !ok, isFatal(e), hasPrefix(e.Code, "08", "57P", completionUnknown):
		return retry.PerhapsApplied
	case hasPrefix(e.Code, "40", "53", "55", "57", "58", readOnlyTransaction, uniqueViolation), isStatementLost(err):
		return retry.NotApplied
	}
	return retry.Permanent
}

// isFailedCondition reports an error by which a commit undoes itself.
func isFailedCondition(err error) bool {
	code := codeOf(err)
	return code == uniqueViolation || code == divisionByZero
}

// isTriggerFound reports the error of [noTriggerSQL]. The server quotes its text in any language.
func isTriggerFound(err error) bool {
	return codeOf(err) == invalidText && strings.Contains(err.Error(), triggerFound)
}

// isStatementLost reports a prepared statement that a pooler has lost, or that a change to its table has outdated.
func isStatementLost(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == unknownStatement || e.Code == duplicateStatement ||
		e.Code == notSupported && e.Routine == "RevalidateCachedQuery")
}

// isServerFull reports the connection limit of the server, the database, the role or PgBouncer.
func isServerFull(err error) bool {
	code := codeOf(err)
	return code == tooManyConnections || (code == protocolViolation && strings.Contains(err.Error(), "no more connections allowed"))
}

func isFatal(e *pgconn.PgError) bool {
	return slices.Contains([]string{"FATAL", "PANIC"}, e.SeverityUnlocalized) || e.Severity == "FATAL"
}

// classify marks the failure of one of Versa's own statements, and names the remedy.
func (s *store) classify(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		e.Detail, e.Where = "", "" // they quote keys and values
	}
	switch codeOf(err) {
	case unknownTable, unknownSchema:
		return sqlpolicy.NoTable(s.name, err)
	case unknownColumn:
		return sqlpolicy.WrongTable(s.name, err)
	case noPrivilege:
		return sqlpolicy.NoPermission(s.name, err)
	case nullNotAllowed:
		return s.securityMismatch()
	}
	return retry.Mark(err, classOf(err))
}

// securityMismatch stands in for the error that enterSQL and initSQL provoke.
func (s *store) securityMismatch() error {
	format := "%w: the table %q has row-level security; add rls=true to the URL, or set Config.RowLevelSecurity"
	if s.rls {
		format = "%w: row-level security is not enforced on %q; connect as a role that is neither a superuser nor has BYPASSRLS, " +
			"and have the table's owner open it once with rls=true and create=true"
	}
	return retry.Mark(fmt.Errorf(format, driver.ErrDenied, s.name), retry.Permanent)
}

// unmetLogins are pgx's messages when it refuses the server's way of logging in. It has no error types for them.
var unmetLogins = []string{
	"channel binding required", "require_auth check failed", "sslcertmode check failed",
	"server does not support SCRAM-SHA-256", "invalid SCRAM", "no GSSAPI provider",
}

// classifyConnect marks a failure to get a connection, on which nothing was sent.
func classifyConnect(err error) error {
	code, text := codeOf(err), err.Error()
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, p) })
	}
	fromPooler := func(phrases ...string) bool { return code == protocolViolation && says(phrases...) }
	switch {
	case hasPrefix(code, "28", noPrivilege), fromPooler("authentication failed", "no such user", "login rejected", "SSL required"):
		return sqlpolicy.BadCredentials(err)
	case code == unknownDatabase, fromPooler("no such database", "does not exist"):
		return sqlpolicy.NoDatabase(err)
	case hasPrefix(code, "22", "42"), fromPooler("unsupported startup parameter"):
		return retry.Mark(fmt.Errorf("the server refuses a setting in the URL: %w", err), retry.Permanent)
	case says(unmetLogins...):
		return retry.Mark(fmt.Errorf("%w: the server's way of logging in is not one that the URL allows or pgx knows: %w", driver.ErrDenied, err), retry.Permanent)
	case code == "" && tlsRemedy(err) != "":
		return retry.Mark(fmt.Errorf("%s: %w", tlsRemedy(err), err), retry.Permanent)
	}
	return retry.Mark(err, retry.NotApplied)
}

// classifyInTx marks the failure of the caller's own statement, in a transaction
// that has not committed, by whether a new transaction might succeed.
func classifyInTx(err error, connectionLost bool) error {
	transient := []string{serializationFailure, deadlockDetected, lockNotAvailable, readOnlyTransaction}
	if connectionLost || isStatementLost(err) || slices.Contains(transient, codeOf(err)) {
		return retry.Mark(err, retry.NotApplied)
	}
	return retry.Mark(err, retry.Permanent)
}
