package versa_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/versa-store/versa"
	_ "github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/conflict"
	"github.com/versa-store/versa/retry"
)

type User struct {
	Name   string `json:"name"`
	City   string `json:"city"`
	Visits int    `json:"visits"`
}

// openExample returns an empty repository in memory.
func openExample(opts ...versa.Option) (context.Context, versa.Repository) {
	repo, err := versa.Open(context.Background(), "memory:", opts...)
	exitOn(err)
	return context.Background(), repo
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	repo, err := versa.Open(ctx, "memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()

	users := versa.NewCollection[User](repo)
	key := versa.Key{Partition: "acme", ID: "ada"}
	if _, err := users.Create(ctx, key, User{Name: "Ada"}); err != nil {
		log.Fatal(err)
	}
	ada, err := users.Update(ctx, key, func(u *User) error {
		u.Visits++ // runs again if another writer gets in first
		return nil
	})
	fmt.Println(ada.Value.Name, ada.Value.Visits, err)
	// Output: Ada 1 <nil>
}

func ExampleOpen() {
	ctx := context.Background()

	repo, err := versa.Open(ctx, "memory:?contention_timeout=5s", versa.WithRetry(retry.Policy{MaxAttempts: 3}))
	exitOn(err)
	defer repo.Close()

	_, err = versa.Open(ctx, "memory:?craete=true")
	fmt.Println(err)
	// Output: versa: open: invalid input: unknown URL parameter "craete"; did you mean create?
}

func ExampleRepository_replace() {
	ctx, repo := openExample()
	defer repo.Close()

	key := versa.Key{Partition: "acme", ID: "motto"}
	v1, err := repo.Create(ctx, key, []byte(`"first"`))
	exitOn(err)
	v2, err := repo.Replace(ctx, key, []byte(`"second"`), v1)
	exitOn(err)

	_, err = repo.Replace(ctx, key, []byte(`"third"`), v1)
	fmt.Println(errors.Is(err, versa.ErrConflict))
	fmt.Println(repo.Delete(ctx, key, v2))
	// Output:
	// true
	// <nil>
}

func ExampleRepository_update() {
	ctx, repo := openExample()
	defer repo.Close()

	key := versa.Key{Partition: "acme", ID: "settings"}
	rec, err := repo.Update(ctx, key, func(current versa.Record) ([]byte, error) {
		if current.Value != nil {
			return nil, versa.SkipWrite
		}
		return []byte(`{"theme":"light"}`), nil
	})
	fmt.Println(string(rec.Value), err)
	// Output: {"theme":"light"} <nil>
}

func ExampleRepository_getMany() {
	ctx, repo := openExample()
	defer repo.Close()

	ada, bob := versa.Key{Partition: "acme", ID: "ada"}, versa.Key{Partition: "initech", ID: "bob"}
	_, err := repo.Put(ctx, bob, []byte(`{}`))
	exitOn(err)

	found, err := repo.GetMany(ctx, []versa.Key{ada, bob}, versa.Eventual())
	fmt.Println(len(found), found[0].Key, err)
	// Output: 1 {initech bob} <nil>
}

func ExampleRepository_commit() {
	ctx, repo := openExample()
	defer repo.Close()

	key := func(id string) versa.Key { return versa.Key{Partition: "shop", ID: id} }
	stock, err := repo.Create(ctx, key("stock"), []byte(`5`))
	exitOn(err)

	order := func(id string) error {
		_, err := repo.Commit(ctx, []versa.Op{
			versa.CreateOp(key(id), []byte(`{"items":1}`)),
			versa.ReplaceOp(key("stock"), []byte(`4`), stock),
			versa.CheckAbsentOp(key("closed")),
		})
		return err
	}
	fmt.Println(order("order-1"))
	if e, ok := errors.AsType[*versa.Error](order("order-2")); ok {
		fmt.Println(e.Index, e.Key.ID, errors.Is(e, versa.ErrConflict))
	}
	// Output:
	// <nil>
	// 1 stock true
}

func ExampleError() {
	ctx, repo := openExample()
	defer repo.Close()

	_, err := repo.Get(ctx, versa.Key{Partition: "acme", ID: "nobody"})
	fmt.Println(errors.Is(err, versa.ErrNotFound))
	fmt.Println(err)
	// Output:
	// true
	// versa: get "acme"/"nobody": no such record
}

func ExampleNamespace() {
	ctx, repo := openExample()
	defer repo.Close()

	red, blue := versa.Namespace(repo, "red"), versa.Namespace(repo, "blue")
	key := versa.Key{Partition: "config", ID: "plan"}
	_, err := red.Put(ctx, key, []byte(`"gold"`))
	exitOn(err)

	_, err = blue.Get(ctx, key)
	fmt.Println(errors.Is(err, versa.ErrNotFound))
	// Output: true
}

func ExampleTTL() {
	now := time.Now()
	ctx, repo := openExample(versa.WithClock(func() time.Time { return now }))
	defer repo.Close()

	key := versa.Key{Partition: "sessions", ID: "3f9a"}
	_, err := repo.Create(ctx, key, []byte(`"ada"`), versa.TTL(30*time.Minute))
	exitOn(err)

	now = now.Add(30 * time.Minute) // the clock given to WithClock
	_, err = repo.Get(ctx, key)
	fmt.Println(errors.Is(err, versa.ErrNotFound))
	// Output: true
}

func ExampleSweep() {
	now := time.Now()
	ctx, repo := openExample(versa.WithClock(func() time.Time { return now }))
	defer repo.Close()

	_, err := repo.Put(ctx, versa.Key{Partition: "sessions", ID: "3f9a"}, []byte(`"ada"`), versa.ExpireAt(now.Add(time.Minute)))
	exitOn(err)
	now = now.Add(2 * time.Hour)
	fmt.Println(versa.Sweep(ctx, repo))
	// Output: 1 <nil>
}

func ExampleSave() {
	ctx, repo := openExample()
	defer repo.Close()

	key := versa.Key{Partition: "wiki", ID: "home"}
	_, err := repo.Create(ctx, key, []byte(`{"body":"Hi","title":"Home"}`))
	exitOn(err)
	base, err := repo.Get(ctx, key)
	exitOn(err)

	_, err = versa.Save(ctx, repo, base, []byte(`{"body":"Hi","title":"Start"}`), nil)
	exitOn(err)
	rec, err := versa.Save(ctx, repo, base, []byte(`{"body":"Hello","title":"Index"}`), conflict.Theirs)
	fmt.Println(string(rec.Value), err)
	// Output: {"body":"Hello","title":"Start"} <nil>
}

func ExampleParseETag() {
	ctx, repo := openExample()
	defer repo.Close()

	version, err := repo.Put(ctx, versa.Key{Partition: "wiki", ID: "home"}, []byte(`{}`))
	exitOn(err)
	parsed, err := versa.ParseETag(version.ETag())
	fmt.Println(parsed == version, err)
	// Output: true <nil>
}

func ExampleWithInterceptor() {
	ctx, repo := openExample(versa.WithInterceptor(versa.Interceptor{
		Call: func(ctx context.Context, call *versa.Call, next func(context.Context) error) error {
			err := next(ctx)
			fmt.Println(call.Op, "on", call.System, "returned", err)
			return err
		},
	}))
	defer repo.Close()

	exitOn(repo.DeleteAny(ctx, versa.Key{Partition: "wiki", ID: "home"}))
	// Output: delete any on memory returned <nil>
}

func ExampleStatsOf() {
	ctx, repo := openExample()
	defer repo.Close()

	_, err := repo.Create(ctx, versa.Key{Partition: "wiki", ID: "home"}, []byte(`{}`))
	exitOn(err)
	stats := versa.StatsOf(repo)
	fmt.Println(stats.Requests, stats.Retries)
	// Output: 1 0
}

func ExampleLoad() {
	ctx, repo := openExample()
	defer repo.Close()

	entries := func(yield func(versa.Entry, error) bool) {
		for i := range 1000 {
			if !yield(versa.Entry{Key: versa.Key{Partition: "squares", ID: fmt.Sprint(i)}, Value: fmt.Append(nil, i*i)}, nil) {
				return
			}
		}
	}
	fmt.Println(versa.Load(ctx, repo, entries, nil))
	// Output: 1000 <nil>
}
