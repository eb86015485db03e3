package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/sqlite"
)

func Example() {
	ctx := context.Background()
	repo, err := versa.Open(ctx, "sqlite:shop.db")
	if err != nil {
		log.Fatal(err)
	}
	defer repo.Close()

	key := versa.Key{Partition: "acme", ID: "ada"}
	if _, err := repo.Put(ctx, key, []byte(`{"city": "Paris"}`)); err != nil {
		log.Fatal(err)
	}
}

// An order and the message that announces it are stored together, or not at all.
func ExampleRepository_InTx() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	orders, err := sqlite.Open(ctx, "sqlite:"+folder+"/shop.db?table=orders")
	if err != nil {
		log.Fatal(err)
	}
	defer orders.Close()

	place := func(ctx context.Context, tx *sqlite.Tx, repo versa.Repository) error {
		if _, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS outbox (topic TEXT, body TEXT)"); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO outbox VALUES (?, ?)", "order placed", "1001"); err != nil {
			return err
		}
		_, err := repo.Create(ctx, versa.Key{Partition: "ann", ID: "1001"}, []byte(`{"total":42}`))
		return err
	}
	fmt.Println("first:", orders.InTx(ctx, sqlite.Session{}, place))
	fmt.Println("second refused:", errors.Is(orders.InTx(ctx, sqlite.Session{}, place), versa.ErrExists))

	var messages int
	err = orders.WithConn(ctx, sqlite.Session{}, func(ctx context.Context, conn *sqlite.Conn) error {
		return conn.QueryRowContext(ctx, "SELECT count(*) FROM outbox").Scan(&messages)
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("messages:", messages)
	// Output:
	// first: <nil>
	// second refused: true
	// messages: 1
}
