package postgres_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/postgres"
)

func TestNoClientEncodingChangesWhatIsStored(t *testing.T) {
	overOwnPool := func(r *rig) *postgres.Repository {
		repo, err := postgres.New(r.Context(), r.ownPool(func(*pgxpool.Config) {}), postgres.Config{})
		r.ok(err)
		return repo
	}
	for name, open := range map[string]func(*rig) *postgres.Repository{
		"the role's default": func(r *rig) *postgres.Repository { return r.open("") },
		"the URL's options":  func(r *rig) *postgres.Repository { return r.open("options=-cclient_encoding%3DSJIS") },
		"behind a pooler":    func(r *rig) *postgres.Repository { r.bounce("1"); return r.open("pool_max_open=1") },
		"a caller's pool":    overOwnPool,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			reference := r.open("")
			r.exec("ALTER ROLE {name} SET client_encoding = LATIN1")
			repo, keys := open(r), []versa.Key{{Partition: "é", ID: "alone"}, {Partition: "é", ID: "inside"}, {Partition: "é", ID: "è"}}
			const value = `{"drink":"café ☕"}`
			r.ok(errOf(repo.Create(t.Context(), keys[0], []byte(value))))
			r.ok(repo.InTx(t.Context(), postgres.Session{Settings: map[string]string{"app.name": "é"}},
				func(ctx context.Context, tx *postgres.Tx, repo versa.Repository) error {
					length, err := text(ctx, tx, "SELECT length(current_setting('app.name') || 'é')::text")
					r.ok(err)
					want(r, "the length of two letters", length, "2")
					r.ok(errOf(tx.Exec(ctx, "SET client_encoding = WIN1252")))
					return errOf(repo.Put(ctx, keys[1], []byte(value)))
				}))
			r.ok(errOf(repo.Commit(t.Context(), []versa.Op{versa.CreateOp(keys[2], []byte(value))}))) // after the session's reset
			want(r, "rows as they were written", r.count(`SELECT count(*) FROM records WHERE partition = 'é' AND value = '`+value+`'`), 3)
			for _, key := range keys {
				r.fails(errOf(reference.Create(t.Context(), key, []byte(`1`))), versa.ErrExists, "")
			}
			page, err := repo.List(t.Context(), versa.Query{Partition: "é", From: "è", Where: []versa.Filter{versa.Where("drink", "=", "café ☕")}})
			r.ok(err)
			want(r, "records listed", len(page.Records), 1)
			want(r, "the value listed", string(page.Records[0].Value), value)
		})
	}
}
