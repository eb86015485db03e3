package versa_test

import (
	"context"
	"fmt"

	"github.com/versa-store/versa"
)

// openWithUsers returns a repository that holds ada, bob and eve in the partition "acme".
func openWithUsers() (context.Context, versa.Repository) {
	ctx, repo := openExample()
	for id, user := range map[string]User{"ada": {"Ada", "London", 12}, "bob": {"Bob", "Portland", 3}, "eve": {"Eve", "Portland", 9}} {
		_, err := versa.NewCollection[User](repo).Create(ctx, versa.Key{Partition: "acme", ID: id}, user)
		exitOn(err)
	}
	return ctx, repo
}

func ExampleAll() {
	ctx, repo := openWithUsers()
	defer repo.Close()

	for rec, err := range versa.All(ctx, repo, versa.Query{Partition: "acme", From: "b", Descending: true}) {
		exitOn(err)
		fmt.Println(rec.Key.ID)
	}
	// Output:
	// eve
	// bob
}

func ExampleRepository_list() {
	ctx, repo := openWithUsers()
	defer repo.Close()

	q := versa.Query{Partition: "acme", PageSize: 2}
	for {
		page, err := repo.List(ctx, q)
		exitOn(err)
		fmt.Println("a page of", len(page.Records))
		if page.Next == "" {
			break
		}
		q.Cursor = page.Next
	}
	// Output:
	// a page of 2
	// a page of 1
}

func ExamplePath() {
	fmt.Println(versa.Path("address", "city"))
	fmt.Println(versa.Path("labels", "example.com/tier"))
	// Output:
	// address.city
	// .labels."example.com/tier"
}

func ExampleWhere() {
	ctx, repo := openWithUsers()
	defer repo.Close()

	q := versa.Query{AllPartitions: true, Where: []versa.Filter{
		versa.Where("city", "in", []string{"Portland", "Seattle"}),
		versa.Where("visits", ">", 7),
	}}
	for user, err := range versa.NewCollection[User](repo).All(ctx, q) {
		exitOn(err)
		fmt.Println(user.Value.Name)
	}
	// Output: Eve
}
