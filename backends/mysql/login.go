package mysql

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/versa-store/versa/internal/sqlpolicy"
)

// A login is one attempt to connect, as the driver's socket and its logger.
//
// Under TLS 1.3 a server refuses the client's certificate only after the client has
// finished its handshake. The alert arrives at the next read, whose error the driver only logs.
type login struct {
	socket
	ended atomic.Bool
	alert atomic.Pointer[error]
}

// A socket lets the driver look for a closed connection without reading.
type socket interface {
	net.Conn
	syscall.Conn
}

func (l *login) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.socket = conn.(socket)
	return l, nil
}

// Write hides a failure until the login has ended, so that the driver goes on to read why the server hung up.
func (l *login) Write(b []byte) (int, error) {
	n, err := l.socket.Write(b)
	if err != nil && !l.ended.Load() {
		return len(b), nil
	}
	return n, err
}

func (l *login) Print(values ...any) {
	for _, value := range values {
		if err, ok := value.(error); ok && sqlpolicy.IsTLSRefusal(err) {
			l.alert.Store(&err)
		}
	}
}

// end adds the server's alert, if it sent one, to the driver's error.
func (l *login) end(err error) error {
	l.ended.Store(true)
	if alert := l.alert.Load(); err != nil && alert != nil {
		return fmt.Errorf("%w: %w", err, *alert)
	}
	return err
}
