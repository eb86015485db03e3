package launch

import (
	"context"
	"io"
	"net"
	"sync"
)

// A balancer relays each new connection to the next of its servers in turn.
type balancer struct {
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func balance(address string, servers ...string) (*balancer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &balancer{listener: listener, cancel: cancel}
	b.running.Go(func() {
		for i := 0; ; i++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			b.running.Go(func() { b.relay(ctx, client, servers[i%len(servers)]) })
		}
	})
	return b, nil
}

// relay ends both connections when either ends.
func (b *balancer) relay(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, end := context.WithCancel(ctx)
	defer end()
	b.running.Go(func() { _, _ = io.Copy(server, client); end() })
	b.running.Go(func() { _, _ = io.Copy(client, server); end() })
	<-ctx.Done()
}

func (b *balancer) close() error {
	err := b.listener.Close()
	b.cancel()
	b.running.Wait()
	return err
}
