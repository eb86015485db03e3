package sqlscan

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/versa-store/versa/driver"
)

func FuzzATokenStaysWithinItsRange(f *testing.F) {
	for _, seed := range []string{"0n\x00p\x00c", "1n\x00p\x00c", "0m\x00p\x00c", "0n\x00q\x00c", "0n\x00p\x00z", "0n\x00p\x00\xff", "0\x00\x00", "0", "\xffn\x00p\x00c", "/n\x00p\x00c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		if token == "" {
			return
		}
		for _, r := range []driver.Range{
			{Namespace: "n", Partition: "p", From: "b", To: "y"},
			{Namespace: "n", AllPartitions: true, From: "b", To: "y"},
			{AllNamespaces: true, AllPartitions: true},
		} {
			r.Token = token
			key, err := parseToken(r)
			// Across partitions the walk passes rows of every kind and ID, and the query drops them.
			within := r.Holds(key) || r.AllNamespaces || (r.AllPartitions && key.Namespace == r.Namespace)
			if err != nil && !errors.Is(err, driver.ErrBadToken) || err == nil && (!within || Token(key) != token) {
				t.Errorf("%+v: got %+v, %v", r, key, err)
			}
		}
	})
}

func FuzzATokenGivesBackItsKey(f *testing.F) {
	f.Add("", "p", "id", uint8(driver.Record))
	f.Add("é", "0", "😀 ", uint8(driver.Note))
	f.Add(strings.Repeat("n", 63), strings.Repeat("p", 320), strings.Repeat("i", 320), uint8(driver.Receipt))
	f.Fuzz(func(t *testing.T, namespace, partition, id string, kind uint8) {
		all := namespace + "/" + partition + "/" + id
		if partition == "" || id == "" || len(all) > 63+320+320+2 || !utf8.ValidString(all) || strings.ContainsRune(all, 0) {
			return
		}
		key := driver.Key{Namespace: namespace, Partition: partition, Kind: driver.Kind(kind) % (driver.Note + 1), ID: id}
		for _, r := range []driver.Range{{Partition: partition, Kind: key.Kind}, {AllPartitions: true, To: id}} {
			r.Namespace, r.Token = namespace, Token(key)
			if got, err := parseToken(r); got != key || err != nil {
				t.Errorf("%+v came back as %+v, %v", key, got, err)
			}
		}
	})
}
