package sqlstore

import (
	"context"
	sqldriver "database/sql/driver"

	"github.com/versa-store/versa/retry"
)

// A DriverConn is a connection of either driver.
type DriverConn interface {
	sqldriver.Conn
	sqldriver.ConnPrepareContext
	sqldriver.ExecerContext
	sqldriver.QueryerContext
	sqldriver.Pinger
	sqldriver.SessionResetter
	sqldriver.Validator
}

type preparedStatement interface {
	sqldriver.Stmt
	sqldriver.StmtExecContext
	sqldriver.StmtQueryContext
}

// KeepPrepared returns a connection that prepares each of queries at its first
// use, and keeps it. A sql.Stmt cannot do this. One that is prepared on a sql.DB retries by
// itself and cannot run on a given sql.Conn, and one that is prepared on a sql.Conn ends with its release.
func KeepPrepared(conn DriverConn, queries []string) DriverConn {
	c := &preparingConn{conn, make(map[string]preparedStatement, len(queries))}
	for _, query := range queries {
		c.statements[query] = nil
	}
	return c
}

type preparingConn struct {
	DriverConn
	statements map[string]preparedStatement // nil until first used
}

// statement returns nil for a query that is not to be kept.
func (c *preparingConn) statement(ctx context.Context, query string) (preparedStatement, error) {
	statement, kept := c.statements[query]
	if statement != nil || !kept {
		return statement, nil
	}
	prepared, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, retry.Mark(err, retry.NotApplied)
	}
	c.statements[query] = prepared.(preparedStatement)
	return c.statements[query], nil
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	switch statement, err := c.statement(ctx, query); {
	case err != nil:
		return nil, err
	case statement != nil:
		return statement.ExecContext(ctx, args)
	}
	return c.DriverConn.ExecContext(ctx, query, args)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	switch statement, err := c.statement(ctx, query); {
	case err != nil:
		return nil, err
	case statement != nil:
		return statement.QueryContext(ctx, args)
	}
	return c.DriverConn.QueryContext(ctx, query, args)
}

func (c *preparingConn) Close() error {
	for _, statement := range c.statements {
		if statement != nil {
			_ = statement.Close() // SQLite keeps its file open until each is
		}
	}
	return c.DriverConn.Close()
}
