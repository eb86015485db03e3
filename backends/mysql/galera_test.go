//go:build galera

package mysql

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/launch"
)

func TestGalera(t *testing.T) {
	cluster, err := launch.Galera(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	for name, test := range map[string]func(first, second *site){
		"a node that lags":            laggingNode,
		"commits that check the rest": crossedChecks,
		"one counter":                 sharedCounter,
	} {
		t.Run(name, func(t *testing.T) {
			first := newSite(t, cluster.Nodes[0].URL)
			second := &site{T: t, url: cluster.Nodes[1].URL, table: first.table}
			second.url, second.admin = second.with("table="+first.table), second.openDB(second.url, "")
			test(first, second)
		})
	}
}

// lag keeps the node from applying the others' writes for a while.
func (s *site) lag() (ended <-chan struct{}) {
	conn, done := must(s.admin.Conn(s.Context())), make(chan struct{})
	s.ok(errOf(conn.ExecContext(s.Context(), "FLUSH TABLES WITH READ LOCK")))
	time.AfterFunc(300*time.Millisecond, func() {
		defer close(done)
		if err := errors.Join(errOf(conn.ExecContext(context.Background(), "UNLOCK TABLES")), conn.Close()); err != nil {
			s.Error(err)
		}
	})
	return done
}

func laggingNode(first, second *site) {
	ctx, db := first.Context(), second.openDB(second.url, "")
	db.SetMaxOpenConns(1)
	writer, own, borrowed := first.open(first.url), second.open(second.url), second.borrow(db)
	get := func(r versa.Repository, k versa.Key, _ versa.Version) error { return errOf(r.Get(ctx, k)) }
	replace := func(r versa.Repository, k versa.Key, v versa.Version) error {
		return errOf(r.Replace(ctx, k, []byte("2"), v))
	}
	for i, r := range []*Repository{own, borrowed} {
		for _, inTx := range []bool{false, true} {
			for j, use := range []func(versa.Repository, versa.Key, versa.Version) error{get, replace, get} {
				k, ended := key(fmt.Sprintf("pool %d, InTx %v, call %d", i, inTx, j)), second.lag()
				version := must(writer.Create(ctx, k, []byte("1")))
				if inTx {
					first.ok(r.InTx(ctx, Session{}, func(_ context.Context, _ *Tx, repo versa.Repository) error { return use(repo, k, version) }))
				} else {
					first.ok(use(r, k, version))
				}
				<-ended
			}
		}
	}
	second.ok(increment(ctx, borrowed, key(1)))
	var wait int
	second.ok(db.QueryRow("SELECT @@wsrep_sync_wait").Scan(&wait))
	second.want(wait, 0, "wsrep_sync_wait in the caller's pool afterwards")
}

// Each of two commits changes what the other checks, so exactly one may succeed. The
// loser is aborted at a random point, and only a few rounds hit one between two statements.
func crossedChecks(first, second *site) {
	ctx, nodes := first.Context(), []*Repository{first.open(first.url), second.open(second.url)}
	for round := range 1000 {
		keys := []versa.Key{key(fmt.Sprint("a", round)), key(fmt.Sprint("b", round))}
		versions := must(nodes[0].Commit(ctx, []versa.Op{versa.CreateOp(keys[0], []byte("1")), versa.CreateOp(keys[1], []byte("1"))}))
		var succeeded atomic.Int32
		first.concurrently(2, func(i int) error {
			_, err := nodes[i].Commit(ctx, []versa.Op{versa.CheckOp(keys[1-i], versions[1-i]), versa.ReplaceOp(keys[i], []byte("0"), versions[i])})
			if err == nil {
				succeeded.Add(1)
			} else if !errors.Is(err, versa.ErrConflict) {
				return err
			}
			return nil
		})
		if n := succeeded.Load(); n != 1 {
			first.Fatalf("in round %d, %d commits succeeded", round, n)
		}
	}
}

func sharedCounter(first, second *site) {
	const each = 50
	ctx := first.Context()
	var writers []func() error
	for _, node := range []*site{first, second} {
		own, borrowed := node.open(node.url), node.borrow(node.openDB(node.url, ""))
		writers = append(writers,
			func() error { return increment(ctx, own, key(1)) },
			func() error { return increment(ctx, borrowed, key(1)) },
			func() error {
				return own.InTx(ctx, Session{}, func(ctx context.Context, _ *Tx, repo versa.Repository) error { return increment(ctx, repo, key(1)) })
			})
	}
	first.concurrently(len(writers), func(i int) (err error) {
		for range each {
			err = errors.Join(err, writers[i]())
		}
		return err
	})
	first.want(first.counter(first.open(first.url), key(1)), each*len(writers), "the counter")
}
