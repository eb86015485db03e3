package mysql

import (
	"context"
	"database/sql"
	"net"
	"strings"

	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/internal/sqlstore"
)

// A lease is the use of one connection, up to its release.
type lease struct {
	conn  *sql.Conn
	limit *sqlpolicy.ServerLimit // to be told of the release; may be nil
	traits
	quirks
	unprepared bool
	spoiled    bool // it must not go back to the pool
	unwatch    func() bool
}

// traits are zero except on a connection that Versa opened for its own statements.
type traits struct {
	socket net.Conn
	// pipelined allows several statements in one request. Galera does not: if it
	// aborts a transaction between two of them, it runs the rest and reports no error.
	pipelined bool
}

// own reports whether the connection is known to have [ownSettings].
func (l *lease) own() bool { return l.socket != nil }

// watch has the end of ctx break the connection, and returns the context for
// its statements. Left to the driver and database/sql, that would cost each
// query a goroutine and several wake-ups.
func (l *lease) watch(ctx context.Context) context.Context {
	if !l.own() {
		return ctx
	}
	l.unwatch = context.AfterFunc(ctx, func() { _ = l.socket.Close() })
	return context.Background()
}

func (l *lease) release() {
	if broken := l.unwatch != nil && !l.unwatch(); broken || l.spoiled {
		sqlstore.Discard(l.conn)
	}
	_ = l.conn.Close()
	if l.limit != nil {
		l.limit.Released()
	}
}

func (l *lease) ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error) {
	if l.unprepared && args != nil {
		return l.conn.ExecContext(ctx, inline(statement, args))
	}
	return l.conn.ExecContext(ctx, statement, args...)
}

func (l *lease) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if l.unprepared && args != nil {
		return l.conn.QueryContext(ctx, inline(query, args))
	}
	return l.conn.QueryContext(ctx, query, args...)
}

// inline writes a statement's arguments into it. The statement has no other question marks.
func inline(statement string, args []any) string {
	text := make([]byte, 0, 2*len(statement))
	for _, arg := range args {
		before, rest, _ := strings.Cut(statement, "?")
		text, statement = sqlstore.AppendLiteral(append(text, before...), arg), rest
	}
	return string(append(text, statement...))
}
