package span

import (
	"strconv"
	"testing"

	"github.com/versa-store/versa/driver"
)

func TestRecentRowsForgetTheOldestPastEitherBound(t *testing.T) {
	for size, kept := range map[int]int{1: 8192, 64 << 10: 128} {
		recent := newRecentRows()
		key := func(i int) driver.Key { return driver.Key{Partition: "p", ID: strconv.Itoa(i)} }
		for i := range 3 * kept {
			for _, version := range []string{"a", "b"} { // the second replaces the first, and must not count twice
				recent.add(&driver.Row{Key: key(i), Format: driver.Format, Version: version, Value: make([]byte, size)}, true)
			}
		}
		if rows := recent.rows.Len(); rows != kept || recent.bytes != kept*size {
			t.Errorf("it holds %d rows of %d bytes and counts %d bytes, want %d rows", rows, size, recent.bytes, kept)
		}
		if forgotten, oldest := recent.last(key(2*kept-1)), recent.last(key(2*kept)); forgotten.Exists() || oldest.Version != "b" {
			t.Errorf("with rows of %d bytes, it kept others than the last %d", size, kept)
		}
	}
}
