package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// The servers' error numbers.
const (
	codeCannotLock            = 1015
	codeReadOnlyTable         = 1036
	codeTooManyConnections    = 1040
	codeDatabaseDenied        = 1044
	codeLoginDenied           = 1045
	codeUnknownDatabase       = 1049
	codeShutdown              = 1053
	codeUnknownColumn         = 1054
	codeDuplicate             = 1062
	codeSyntax                = 1064
	codeTableFull             = 1114
	codeHostBlocked           = 1129
	codeHostDenied            = 1130
	codeTableDenied           = 1142
	codeColumnDenied          = 1143
	codeNoTable               = 1146
	codePacketTooLarge        = 1153
	codeAborted               = 1184
	codeUnknownVariable       = 1193
	codeUserConnections       = 1203
	codeLockWait              = 1205
	codeDeadlock              = 1213
	codeUserLimit             = 1226
	codeUnknownStatement      = 1243
	codeUnsupportedLogin      = 1251
	codeForbiddenByOption     = 1290
	codeInvalidText           = 1300
	codeNoSavepoint           = 1305
	codeIncorrectValue        = 1366
	codeTableChanged          = 1412
	codeTooManyStatements     = 1461
	codeNoPlugin              = 1524
	codeReprepare             = 1615
	codeStatementLogging      = 1665
	codeOverflow              = 1690
	codeNoPasswordDenied      = 1698
	codeReadOnlyTransaction   = 1792
	codeMustChangePassword    = 1820
	codeReadOnlyMode          = 1836
	codePasswordExpired       = 1862
	codeReadOnlyEngine        = 1874
	codeRowChanged            = 1020 // MariaDB, with innodb_snapshot_isolation
	codeKilled                = 1927 // MariaDB
	codeAccountLocked         = 3118 // MySQL
	codeNeedsTLS              = 3159
	codeAccountBlocked        = 3955 // MySQL, after failed logins
	codeIdleTooLong           = 4031 // MySQL; on MariaDB it concerns triggers, which Versa never creates
	codeMariaDBAccountBlocked = 4150
	codeMariaDBAccountLocked  = 4151
)

func serverError(err error) *gomysql.MySQLError {
	e, _ := errors.AsType[*gomysql.MySQLError](err)
	return e
}

func is(err error, codes ...uint16) bool {
	e := serverError(err)
	return e != nil && slices.Contains(codes, e.Number)
}

// isReadOnly covers read_only and innodb_read_only. Two of their numbers have
// other causes too, which only the message tells apart.
func isReadOnly(err error) bool {
	return is(err, codeReadOnlyTransaction, codeReadOnlyMode, codeReadOnlyTable, codeReadOnlyEngine) ||
		(is(err, codeForbiddenByOption, codeCannotLock) && strings.Contains(serverError(err).Message, "read"))
}

func isServerFull(err error) bool {
	return is(err, codeTooManyConnections, codeUserConnections, codeUserLimit)
}

// isLost reports whether the connection has broken, or stopped answering.
func isLost(err error) bool {
	if e := serverError(err); e != nil {
		return is(err, codeShutdown, codeKilled, codeIdleTooLong) || string(e.SQLState[:2]) == "08"
	}
	_, onTheWire := errors.AsType[net.Error](err) // context.DeadlineExceeded is one
	return onTheWire || isAny(err, gomysql.ErrInvalidConn, sqldriver.ErrBadConn, sql.ErrConnDone, gomysql.ErrPktSync, gomysql.ErrMalformPkt)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// classify marks an error of one of Versa's statements. One that does not show
// whether a commit happened is left as it is, since it is already marked if no commit was sent.
func (s *store) classify(err error) error {
	if err == nil || retry.ClassOf(err) == retry.Permanent {
		return err
	}
	redact(err)
	if explained := explain(s.table.Name, err); explained != nil {
		return explained
	}
	switch {
	case isTransient(err):
		return retry.Mark(err, retry.NotApplied)
	case isRejection(err):
		return retry.Mark(err, retry.Permanent)
	}
	return err
}

// isTransient reports a statement that had no effect, and may succeed later.
func isTransient(err error) bool {
	return errors.Is(err, sqldriver.ErrBadConn) || isReadOnly(err) || isServerFull(err) || is(err,
		codeDeadlock, codeLockWait, codeRowChanged, codeTableChanged, codeIdleTooLong,
		codeTooManyStatements, codeUnknownStatement, codeReprepare)
}

// isRejection reports an error that blames the statement or its data, mostly by its class of SQLSTATE.
func isRejection(err error) bool {
	e := serverError(err)
	if is(err, codeNoSavepoint) {
		return false // a first copy of the request may have committed: see [store.lock]
	}
	return e != nil && (slices.Contains([]string{"0A", "21", "22", "23", "28", "3D", "42", "45"}, string(e.SQLState[:2])) ||
		is(err, codeTableFull, codeIncorrectValue, codeInvalidText, codeUnknownVariable))
}

// explain returns a permanent error that names the remedy, if there is one.
func explain(table sqlpolicy.Table, err error) error {
	switch {
	case is(err, codeNoTable):
		return sqlpolicy.NoTable(table, err)
	case is(err, codeUnknownDatabase):
		return sqlpolicy.NoDatabase(err)
	case is(err, codeUnknownColumn):
		return sqlpolicy.WrongTable(table, err)
	case is(err, codeDatabaseDenied):
		return remedy("check the database's name in the URL's path, and that the user has rights in it", fmt.Errorf("%w: %w", driver.ErrDenied, err))
	case is(err, codeTableDenied, codeColumnDenied):
		return sqlpolicy.NoPermission(table, err)
	case is(err, codePacketTooLarge), errors.Is(err, gomysql.ErrPktTooLarge):
		return remedy("raise max_allowed_packet to 16 MiB or more", err)
	case is(err, codeStatementLogging):
		return remedy("set the server's binlog_format to ROW or MIXED", err)
	}
	return explainLogin(err)
}

// explainLogin is [explain] for a login or a TLS handshake that would fail again.
func explainLogin(err error) error {
	switch {
	case is(err, codeLoginDenied): // neither server says what was wrong
		return remedy("if it requires TLS or a certificate of them, add tls=true or cert_file and key_file to the URL", sqlpolicy.BadCredentials(err))
	case is(err, codeNoPasswordDenied, codeHostDenied, codeHostBlocked, codePasswordExpired, codeMustChangePassword, codeNoPlugin),
		is(err, codeAccountLocked, codeAccountBlocked, codeMariaDBAccountLocked, codeMariaDBAccountBlocked):
		return sqlpolicy.BadCredentials(err)
	case is(err, codeAborted) && strings.Contains(serverError(err).Message, "init_connect"):
		return remedy("correct the server's init_connect, or give the user the rights that it needs", err)
	case is(err, codeNeedsTLS), errors.Is(err, gomysql.ErrCleartextPassword):
		return remedy("add tls=true to the URL", err)
	case errors.Is(err, gomysql.ErrNoTLS):
		return remedy("turn TLS on at the server, or on a network that you trust add tls=false to the URL", err)
	case sqlpolicy.IsUntrusted(err):
		return remedy("add the server's authority to the URL with ca_file=PATH and its certificate's host with server_name=HOST, "+
			"or encrypt without verifying with tls=skip-verify", err)
	case sqlpolicy.IsTLSRefusal(err):
		return remedy("check the URL's cert_file and key_file, and the server's TLS settings", err)
	case is(err, codeUnsupportedLogin), isAny(err, gomysql.ErrUnknownPlugin, gomysql.ErrOldPassword, gomysql.ErrNativePassword):
		return remedy("give the user a caching_sha2_password, mysql_native_password or ed25519 login", err)
	}
	return nil
}

func remedy(advice string, err error) error {
	return retry.Mark(fmt.Errorf("%w; %s", err, advice), retry.Permanent)
}

// redact empties the messages that quote a statement or a row, and so perhaps a key.
func redact(err error) {
	if is(err, codeDuplicate, codeSyntax, codeInvalidText, codeIncorrectValue) {
		serverError(err).Message = "(the server's message quotes data, and is left out)"
	}
}

// isReplayable reports whether a new transaction might get past an error of the caller's own SQL.
func isReplayable(err error) bool {
	return !isAny(err, context.Canceled, context.DeadlineExceeded) && !is(err, codePacketTooLarge) && (isTransient(err) || isLost(err))
}
