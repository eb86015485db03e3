package mysql

import (
	"context"
	"fmt"
	"net"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/versa-store/versa/internal/sqlstore"
)

type dialer struct {
	config   *gomysql.Config
	password func(context.Context) (string, error) // may be nil
	frequent []string                              // the statements to keep prepared
}

func (d *dialer) dial(ctx context.Context, multiStatements bool) (_ sqlstore.DriverConn, _ net.Conn, err error) {
	config := d.config.Clone()
	config.MultiStatements = multiStatements
	var attempt login
	config.DialFunc, config.Logger = attempt.dial, &attempt
	if d.password != nil {
		if config.Passwd, err = d.password(ctx); err != nil {
			return nil, nil, fmt.Errorf("get the password: %w", err)
		}
	}
	connector, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, nil, err
	}
	conn, err := connector.Connect(ctx)
	if err = attempt.end(err); err != nil {
		return nil, nil, fmt.Errorf("connect to %s: %w", config.Addr, err)
	}
	return conn.(sqlstore.DriverConn), attempt.socket, nil
}

// dialOwn opens a connection for Versa's own statements.
func (d *dialer) dialOwn(ctx context.Context) (sqlstore.DriverConn, traits, error) {
	conn, socket, err := d.dial(ctx, true)
	if err != nil {
		return nil, traits{}, err
	}
	galera, err := configure(ctx, conn)
	if err != nil {
		_ = conn.Close()
		return nil, traits{}, err
	}
	return sqlstore.KeepPrepared(conn, d.frequent), traits{socket: socket, pipelined: !galera}, nil
}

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
