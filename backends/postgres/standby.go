package postgres

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/versa-store/versa/driver"
)

// With synchronous_standby_names set, a commit is first made on the primary, and
// then waits for the standby. If that wait is cancelled, the commit stays, others
// see it, and the client gets only a warning (SyncRepWaitForLSN, in syncrep.c).

var errNotReplicated = errors.New("the server warned as it committed, as it does when the wait for its synchronous standby is cancelled")

const (
	// hasStandby is the value of [driver.Row.Provisional]. A standby inherits the setting, but commits nothing.
	hasStandby = "(current_setting('synchronous_standby_names') <> '' AND NOT pg_is_in_recovery())"

	// awaitStandbySQL makes its transaction wait for the standby, which only one that
	// has written to the log does. This lock is logged, and blocks none of Versa's writes.
	awaitStandbySQL = "SELECT FROM (SELECT " + inputKeys + ") i, LATERAL (SELECT FROM {table} WHERE " + hasInputKey + " FOR KEY SHARE) held LIMIT 1"
)

// warningsOn makes sure that the warning is sent, whatever the role's default.
var (
	warningsOn   = setting{"client_min_messages", "warning"}
	showWarnings = prepared("warn", "SELECT "+setAll([]setting{warningsOn}, true))
)

func (s *store) ReadDurable(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	rows := make([]driver.Row, len(keys))
	err := s.send(ctx, func() []step {
		clear(rows)
		return append(s.enterAll(s.readMany(keys, rows)), step{
			statement: s.sql.awaitStandby, args: arraysOf(keys, positions(len(keys)), keyTypes, (*args).key),
		})
	})
	return rows, err
}

// warnsDuring reports whether the server may have sent a notice while receive runs. pgx
// has a hook for notices, but a caller's own pool cannot be given one, so this
// reads the connection's trace.
func warnsDuring(conn *pgconn.PgConn, receive func()) bool {
	// pgx closes a connection from a goroutine that uses the trace, so that of a closed one must be left alone.
	var trace noticeFinder
	if !conn.IsClosed() {
		conn.Frontend().Trace(&trace, pgproto3.TracerOptions{SuppressTimestamps: true})
	}
	if receive(); conn.IsClosed() {
		return true
	}
	conn.Frontend().Untrace()
	return trace.found
}

// A noticeFinder takes the lines of a trace, one to a Write.
type noticeFinder struct{ found bool }

func (f *noticeFinder) Write(line []byte) (int, error) {
	f.found = f.found || bytes.HasPrefix(line, []byte("B\tNoticeResponse"))
	return len(line), nil
}
