package intx_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/mysql"
	"github.com/versa-store/versa/backends/postgres"
	"github.com/versa-store/versa/internal/testenv"
)

// atRepeatableRead runs fn in an InTx whose reads come from a snapshot.
func (s *site) atRepeatableRead(ctx context.Context, c client, fn func(versa.Repository) error) error {
	if r, isPostgres := c.Repository.(*postgres.Repository); isPostgres {
		session := postgres.Session{Settings: map[string]string{"transaction_isolation": "repeatable read"}}
		return r.InTx(ctx, session, func(_ context.Context, _ *postgres.Tx, repo versa.Repository) error { return fn(repo) })
	}
	name := map[testenv.Kind]string{testenv.MySQL: "Transaction_Isolation", testenv.MariaDB: "TX_ISOLATION"}[s.kind]
	session := mysql.Session{Settings: map[string]string{name: "REPEATABLE-READ"}}
	return c.Repository.(*mysql.Repository).InTx(ctx, session, func(_ context.Context, _ *mysql.Tx, repo versa.Repository) error { return fn(repo) })
}

func addOne(value []byte) []byte {
	n, _ := strconv.Atoi(string(value))
	return []byte(strconv.Itoa(n + 1))
}

// increments are the ways to add one to a record that must read it again after a lost race.
var increments = map[string]func(context.Context, versa.Repository, versa.Key) error{
	"Update": func(ctx context.Context, repo versa.Repository, key versa.Key) error {
		_, err := repo.Update(ctx, key, func(current versa.Record) ([]byte, error) { return addOne(current.Value), nil })
		return err
	},
	"Put": func(ctx context.Context, repo versa.Repository, key versa.Key) error {
		_, err := repo.Put(ctx, key, []byte("3"))
		return err
	},
	"Transact": func(ctx context.Context, repo versa.Repository, key versa.Key) error {
		return transactOne(ctx, repo, key)
	},
	"Transact with an idempotency key": func(ctx context.Context, repo versa.Repository, key versa.Key) error {
		return transactOne(ctx, repo, key, versa.IdempotencyKey(key.ID))
	},
	"Get and Replace": func(ctx context.Context, repo versa.Repository, key versa.Key) (err error) {
		for range 2 {
			current, getErr := repo.Get(ctx, key)
			if getErr != nil {
				return getErr
			}
			if _, err = repo.Replace(ctx, key, addOne(current.Value), current.Version); !errors.Is(err, versa.ErrConflict) {
				break
			}
		}
		return err
	},
}

func transactOne(ctx context.Context, repo versa.Repository, key versa.Key, opts ...versa.WriteOption) error {
	runs := 0
	return versa.Transact(ctx, repo, key.Partition, func(tx *versa.Tx) error {
		if runs++; runs > 2 {
			return errors.New("it lost twice to one write")
		}
		current, err := tx.Get(key.ID)
		if err != nil {
			return err
		}
		return tx.Replace(key.ID, addOne(current.Value))
	}, opts...)
}

func TestALostRaceIsNotPlayedAgainOnTheSameSnapshot(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		c := s.open(t, s.url)
		for name, increment := range increments {
			t.Run(name, func(t *testing.T) {
				ctx, key := t.Context(), s.newJob().key()
				_, err := s.direct.Create(ctx, key, []byte("1"))
				ok(t, err)
				interfere := sync.OnceFunc(func() {
					ok(t, increments["Update"](ctx, s.direct, key))
				})
				var seen []string
				ok(t, s.atRepeatableRead(ctx, c, func(repo versa.Repository) error {
					for range 2 {
						current, err := repo.Get(ctx, key)
						ok(t, err)
						seen = append(seen, string(current.Value))
						interfere()
					}
					return increment(ctx, repo, key)
				}))
				if seen[1] != "1" {
					t.Errorf("the reads saw %q, and so no snapshot", seen)
				}
				if got, err := s.direct.Get(ctx, key); err != nil || string(got.Value) != "3" {
					t.Errorf("got %s and %v, want 3", got.Value, err)
				}
			})
		}
	}, testenv.Postgres, testenv.MySQL, testenv.MariaDB)
}
