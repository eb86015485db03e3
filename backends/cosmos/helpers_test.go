package cosmos

import (
	"errors"
	"reflect"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
)

var (
	testKey  = versa.Key{Partition: "p", ID: "alice"}
	otherKey = versa.Key{Partition: "p", ID: "bob"}
)

func storedKey(key versa.Key) driver.Key { return driver.Key{Partition: key.Partition, ID: key.ID} }

func swapOf(key versa.Key, expect, version string) driver.Swap {
	return driver.Swap{Row: driver.Row{Key: storedKey(key), Format: driver.Format, Version: version, Value: []byte(`1`)}, Expect: expect}
}

func inserts(keys ...versa.Key) (swaps []driver.Swap) {
	for _, key := range keys {
		swaps = append(swaps, swapOf(key, "", "v1"))
	}
	return swaps
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// openStore returns a repository and the store beneath it.
func openStore(t *testing.T, address string, opts ...versa.Option) (repo versa.Repository, s *store) {
	t.Helper()
	keep := versa.WithStoreWrapper(func(inner driver.Store) driver.Store { s = inner.(*store); return inner })
	repo, err := versa.Open(t.Context(), address, append(opts, keep)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = repo.Close() })
	return repo, s
}
