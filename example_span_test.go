package versa_test

import (
	"errors"
	"fmt"

	"github.com/versa-store/versa"
)

// A checkout takes from a product's stock and creates an order in the customer's partition.
func ExampleTx_At() {
	ctx, repo := openExample()
	defer repo.Close()
	type Order struct{ Product string }
	stock := versa.NewCollection[int](repo)
	orders := versa.NewCollection[Order](repo).Prefixed("order/")
	_, err := stock.Create(ctx, versa.Key{Partition: "product/tea", ID: "stock"}, 1)
	exitOn(err)

	checkout := func(customer, orderID string) error {
		return versa.Transact(ctx, repo, customer, func(tx *versa.Tx) error {
			if err := orders.In(tx).Create(orderID, Order{Product: "tea"}); err != nil {
				return err
			}
			return stock.In(tx.At("product/tea")).Update("stock", func(left *int) error {
				if *left--; *left < 0 {
					return errors.New("sold out")
				}
				return nil
			})
		})
	}
	fmt.Println(checkout("customer/ada", "000017"))
	fmt.Println(checkout("customer/bob", "000018")) // there was only one, so bob gets no order
	// Output:
	// <nil>
	// sold out
}

func ExampleTx_VersionInto() {
	ctx, repo := openExample()
	defer repo.Close()
	type Order struct{ Product string }
	orders := versa.NewCollection[Order](repo).Prefixed("order/")

	var version versa.Version
	err := versa.Transact(ctx, repo, "customer/ada", func(tx *versa.Tx) error {
		orders.In(tx).VersionInto("000017", &version)
		return orders.In(tx).Create("000017", Order{Product: "tea"})
	})
	exitOn(err)

	order, err := orders.Get(ctx, versa.Key{Partition: "customer/ada", ID: "000017"})
	fmt.Println(order.Version == version, err)
	// Output: true <nil>
}
