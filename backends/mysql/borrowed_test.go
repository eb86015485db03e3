package mysql

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"

	"github.com/versa-store/versa"
)

func TestOverTheCallersPoolWhateverItsDSN(t *testing.T) {
	onBoth(t, func(s *site) {
		modes, isolation := s.flavour()
		for i, params := range []string{
			"",
			"clientFoundRows=true&interpolateParams=true&multiStatements=true&parseTime=true&rejectReadOnly=true",
			"charset=latin1&character_set_connection=ascii&sql_select_limit=1&sql_safe_updates=1",
			"charset=gbk&sql_mode=''",
			"autocommit=0&completion_type=1",
			"sql_mode=" + url.QueryEscape("'"+modes+"'"),
			isolation + "='SERIALIZABLE'",
			isolation + "='READ-UNCOMMITTED'&sql_select_limit=1",
		} {
			s.Run(params, func(t *testing.T) {
				s := &site{t, s.url, s.table, s.admin}
				s.exerciseBorrowed(params, fmt.Sprint(i, "'\\😀"))
			})
		}
	})
}

func (s *site) exerciseBorrowed(params, partition string) {
	db := s.openDB(s.url, params)
	db.SetMaxOpenConns(1)
	settings := func() (text string) {
		s.ok(db.QueryRow("SELECT CONCAT_WS(' ', CONNECTION_ID(), @@wait_timeout, @@innodb_lock_wait_timeout, @@autocommit, @versa_silence)").Scan(&text))
		return text
	}
	before := settings()
	r := s.borrow(db, versa.WithCreate())
	s.exerciseCalls(r, partition)
	if after := settings(); after != before {
		s.Errorf("the connection was %q, and is %q", before, after)
	}
	s.exerciseInTx(r, partition)
	s.ok(errors.Join(r.Close(), db.Ping()))
}

func (s *site) exercise(r *Repository, partition string) {
	s.exerciseCalls(r, partition)
	s.exerciseInTx(r, partition)
}

// exerciseCalls compares what r writes and reads with what a repository of the administrator does.
func (s *site) exerciseCalls(r *Repository, partition string) {
	ctx, other := s.Context(), s.open(s.url)
	a, b := versa.Key{Partition: partition, ID: "a?\xe7\xbc\x97'"}, versa.Key{Partition: partition, ID: "b"}
	value := []byte(`{"s":"é😀\\'","é":[1.5,2],"n":7}`)

	first, err := r.Create(ctx, a, value)
	s.ok(err)
	s.wantValue(other, a, value)
	s.wantErr(errOf(r.Create(ctx, a, value)), versa.ErrExists, "")
	second, err := r.Replace(ctx, a, value, first)
	s.ok(err)
	s.wantErr(errOf(r.Commit(ctx, []versa.Op{versa.CheckOp(a, first), versa.CreateOp(b, value)})), versa.ErrConflict, "")
	s.ok(errOf(r.Commit(ctx, []versa.Op{versa.CheckOp(a, second), versa.CreateOp(b, value)})))
	s.ok(errOf(r.Commit(ctx, []versa.Op{versa.ReplaceOp(a, value, second), versa.PutOp(b, value)})))
	s.wantValue(other, a, value)
	s.wantValue(r, a, value)
	s.want(len(must(r.GetMany(ctx, []versa.Key{a, b}))), 2, "records got")
	s.wantListed(r, partition, 2)

	s.ok(other.InTx(ctx, Session{}, func(ctx context.Context, _ *Tx, repo versa.Repository) error {
		s.ok(errOf(repo.Put(ctx, b, []byte("1"))))
		s.wantValue(r, b, value)
		return nil
	}))
	s.want(s.counter(r, b), 1, "the value once committed")
}

func (s *site) exerciseInTx(r *Repository, partition string) {
	b := versa.Key{Partition: partition, ID: "b"}
	s.ok(r.InTx(s.Context(), Session{}, func(ctx context.Context, _ *Tx, repo versa.Repository) error {
		s.wantListed(repo, partition, 1)
		return increment(ctx, repo, b)
	}))
	s.want(s.counter(s.open(s.url), b), 2, "the value after InTx")
}

func (s *site) wantValue(r versa.Repository, key versa.Key, want []byte) {
	s.Helper()
	if got, err := r.Get(s.Context(), key); err != nil || string(got.Value) != string(want) {
		s.Fatalf("read %s, %v; want %s", got.Value, err, want)
	}
}

func (s *site) wantListed(r versa.Repository, partition string, n int) {
	s.Helper()
	where := []versa.Filter{versa.Where("s", "=", `é😀\'`), versa.Where("é", "contains", 2), versa.Where("n", ">", 6.5)}
	page, err := r.List(s.Context(), versa.Query{Partition: partition, Where: where})
	s.ok(err)
	s.want(len(page.Records), n, "records listed")
}
