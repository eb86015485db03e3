package mysql

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/launch"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/retry"
)

// A pair is a primary whose commits wait for its replica, for longer than any test.
type pair struct {
	*site
	primary *launch.Server
	replica *site
	enable  string // turns the wait on
}

func newPair(t *testing.T, kind testenv.Kind) *pair {
	start := func(id string) *launch.Server {
		opts := []launch.Option{launch.Setting("server_id", id), launch.Setting("log_bin", "log"), launch.Setting("binlog_format", "ROW")}
		if kind == testenv.MySQL {
			opts = append(opts, launch.Setting("plugin_load_add", "semisync_source.so;semisync_replica.so"))
		}
		server, err := launch.Local(t.Context(), launch.Kind(kind), opts...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Close() })
		return server
	}
	// Neither site cleans up, since a statement on the primary might wait.
	p := &pair{primary: start("1")}
	p.site, p.replica = &site{T: t, url: p.primary.URL, table: "records"}, &site{T: t, url: start("2").URL, table: "records"}
	p.admin, p.replica.admin = p.openDB(p.url, ""), p.openDB(p.replica.url, "")

	words := strings.NewReplacer()
	if kind == testenv.MariaDB {
		words = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "source", "master", "_replica_", "_slave_",
			"RESET BINARY LOGS AND GTIDS", "RESET MASTER", ", GET_SOURCE_PUBLIC_KEY = 1", "")
	}
	u := must(url.Parse(p.url))
	password, _ := u.User.Password()
	p.exec(words.Replace("RESET BINARY LOGS AND GTIDS"))
	p.replica.exec(words.Replace("SET GLOBAL rpl_semi_sync_replica_enabled = 1"), words.Replace(
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_USER = 'versa', SOURCE_PORT = ")+
		u.Port()+words.Replace(", SOURCE_PASSWORD = ")+"'"+password+"'")
	p.enable = words.Replace("SET GLOBAL rpl_semi_sync_source_timeout = 3600000, GLOBAL rpl_semi_sync_source_enabled = 1, GLOBAL rpl_semi_sync_source_wait_point = ")
	return p
}

var impatient = versa.WithRetry(retry.Policy{MaxAttempts: 2, AttemptTimeout: 500 * time.Millisecond})

// waiting returns the sessions that wait for the replica.
func (p *pair) waiting() (ids []int) {
	var id int
	p.ok(sqlstore.Each(p.Context(), p.admin, "SELECT id FROM information_schema.processlist WHERE state LIKE 'Waiting for semi-sync%'",
		nil, []any{&id}, func() { ids = append(ids, id) }))
	return ids
}

// interruptWait lets a write wait for the replica and calls interrupt. Nothing may
// then succeed on the strength of its row, until the replica is back and has it.
func (p *pair) interruptWait(waitPoint, id string, interrupt func()) {
	ctx := p.Context()
	create := func(r *Repository) error { return errOf(r.Create(ctx, key(id), []byte("1"), versa.IdempotencyKey(id))) }
	p.exec(p.enable + waitPoint)
	r := p.open(p.url, impatient)
	p.warm(r, 3)
	p.wantErr(create(r), versa.ErrOutcomeUnknown, "")
	p.eventually("the commit waits", func() bool { return p.waiting() != nil })
	interrupt()

	for _, r := range []*Repository{p.open(p.url, impatient), p.borrow(p.openDB(p.url, ""), impatient)} {
		if create(r) == nil {
			p.Errorf("%s: the repeat succeeded while the replica was away", id)
		}
	}
	r = p.open(p.url, impatient)
	if seen, err := r.Get(ctx, key(id)); err == nil && errOf(r.Commit(ctx, []versa.Op{versa.CheckOp(key(id), seen.Version)})) == nil {
		p.Errorf("%s: a check succeeded while the replica was away", id)
	}

	p.replica.exec("START REPLICA")
	p.ok(create(p.open(p.url)))
	p.eventually("the record and its receipt on the replica", func() bool {
		return p.replica.number("SELECT COUNT(*) FROM records WHERE id = '"+id+"'") == 2
	})
	p.eventually("no commit waits", func() bool { return p.waiting() == nil })
	p.replica.exec("STOP REPLICA")
}

func (p *pair) loseCommitOfInTx() {
	p.exec(p.enable + "AFTER_COMMIT")
	err := p.open(p.url, impatient).InTx(p.Context(), Session{}, func(ctx context.Context, _ *Tx, repo versa.Repository) error {
		return errOf(repo.Create(ctx, key("InTx"), []byte("1")))
	})
	p.wantErr(err, versa.ErrOutcomeUnknown, "")
	p.replica.exec("START REPLICA")
	p.eventually("no commit waits", func() bool { return p.waiting() == nil })
	p.replica.exec("STOP REPLICA")
}

func TestNothingSucceedsOnARowThatTheReplicaLacks(t *testing.T) {
	testenv.NeedsPrivateServers(t)
	t.Parallel()
	together(t, bothServers, func(t *testing.T, kind testenv.Kind) {
		p := newPair(t, kind)
		p.interruptWait("AFTER_COMMIT", "timed out", func() {})
		p.loseCommitOfInTx()
		p.interruptWait("AFTER_SYNC", "killed", func() { p.exec(fmt.Sprint("KILL ", p.waiting()[0])) })
		p.interruptWait("AFTER_SYNC", "restarted", func() {
			p.ok(p.primary.Restart(t.Context()))
			p.exec(p.enable + "AFTER_SYNC")
		})
	})
}
