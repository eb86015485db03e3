package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/versa-store/versa/internal/testenv/install"
)

// A Cluster is several servers that all take writes.
type Cluster struct {
	URL   string // leads each new connection to the next node in turn
	Name  string
	Nodes []*Server

	balancer *balancer
}

// Galera starts two MariaDB nodes that replicate through Galera, with the
// defaults of both. They are always local processes, from the system's apt repository.
func Galera(ctx context.Context) (*Cluster, error) {
	c := new(Cluster)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("launch: galera: %w", err), c.Close())
	}
	return c, nil
}

// Close stops the nodes and removes their data.
func (c *Cluster) Close() (err error) {
	if c.balancer != nil {
		err = c.balancer.close()
	}
	for _, node := range c.Nodes {
		err = errors.Join(err, node.Close())
	}
	return err
}

func (c *Cluster) start(ctx context.Context) error {
	e, err := newEndpoints(9)
	if err != nil {
		return err
	}
	front := e[0]
	first := galeraNode{client: e[1], group: e[2], catchUp: e[3], snapshot: e[4]}
	second := galeraNode{client: e[5], group: e[6], catchUp: e[7], snapshot: e[8], peer: first.group.address()}
	for _, n := range []galeraNode{first, second} {
		node, err := n.recipe().launchAt(ctx, n.client, config{}, nil, n.client.url(MariaDB))
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, node)
	}
	c.URL, c.Name = front.url(MariaDB), c.Nodes[0].Name+", two nodes"
	c.balancer, err = balance(front.address(), first.client.address(), second.client.address())
	return err
}

// A galeraNode listens for clients, for its group, for the transactions that
// it has missed, and for a copy of another node's data.
type galeraNode struct {
	client, group, catchUp, snapshot endpoint
	peer                             string // the group address of a node to join; empty: it founds the cluster
}

func (n galeraNode) recipe() recipe {
	r := recipes[MariaDB]
	r.bundle = install.Bundle{Name: "galera", Debian: []string{"mariadb-server", "mariadb-server-core", "mariadb-client-core", "galera-4"}}
	r.title += " with Galera"
	r.plan = n.plan
	return r
}

func (n galeraNode) plan(s site) plan {
	p := planMariaDB(s)
	// The server runs scripts and rsync to copy the data.
	p.env = []string{"PATH=" + s.programs.Path("usr/bin") + ":" + s.programs.Path("bin") + ":" + os.Getenv("PATH")}
	p.serve.args = append(p.serve.args,
		"--binlog-format=ROW", "--wsrep-on=ON", "--wsrep-provider="+s.programs.Path("usr/lib/libgalera_smm.so"),
		"--wsrep-cluster-address=gcomm://"+n.peer, "--wsrep-node-address="+n.group.address(),
		"--wsrep-sst-receive-address="+n.snapshot.address(),
		"--wsrep-provider-options=gmcast.listen_addr=tcp://"+n.group.address()+";ist.recv_addr="+n.catchUp.address())
	return p
}

// newEndpoints returns n with different ports and one password.
func newEndpoints(n int) (endpoints []endpoint, _ error) {
	for len(endpoints) < n {
		e, err := newEndpoint()
		if err != nil {
			return nil, err
		}
		if endpoints != nil {
			e.password = endpoints[0].password
		}
		if !slices.Contains(endpoints, e) {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints, nil
}
