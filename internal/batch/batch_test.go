package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func TestReadOnceGivesEachUseOfAKeyARowOfItsOwn(t *testing.T) {
	keys := []driver.Key{{ID: "a"}, {ID: "b"}, {ID: "a"}, {ID: "a", Namespace: "other"}}
	rows, err := ReadOnce(keys, func(distinct []driver.Key) (rows []driver.Row, _ error) {
		if want := []driver.Key{keys[0], keys[1], keys[3]}; !slices.Equal(distinct, want) {
			t.Errorf("read %v, want %v", distinct, want)
		}
		for _, key := range distinct {
			rows = append(rows, driver.Row{Value: []byte(key.Namespace + key.ID)})
		}
		return rows, nil
	})
	clear(rows[0].Value)
	if err != nil || string(rows[1].Value) != "b" || string(rows[2].Value) != "a" || string(rows[3].Value) != "othera" {
		t.Errorf("got %v, %v", rows, err)
	}
}

// Each write is a string with one letter for each key. The first takes the only lane.
func TestWritesThatCannotShareARequestAreSentAlone(t *testing.T) {
	for name, c := range map[string]struct{ writes, requests string }{
		"singles":               {"z a b", "write:z each:ab"},
		"one key twice":         {"z a a", "write:z each:a write:a"},
		"a bad value of others": {"z a !", "write:z each:a! write:a write:!"},
		"commits":               {"yz ab cd bc", "write:yz group:abcd write:bc"},
		"a refused commit":      {"yz ab c?", "write:yz group:abc? write:ab write:c?"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var requests []string
				method := func(name string) WriteFunc {
					return func(_ context.Context, swaps []driver.Swap) WriteReply {
						ids := ""
						for _, s := range swaps {
							ids += s.Row.Key.ID
						}
						mu.Lock()
						requests = append(requests, name+":"+ids)
						mu.Unlock()
						time.Sleep(time.Millisecond)
						return replyTo(ids)
					}
				}
				w := NewWriter(method("write"), method("each"), method("group"), NewPace(1))
				var writers sync.WaitGroup
				for ids := range strings.FieldsSeq(c.writes) {
					var swaps []driver.Swap
					for _, id := range ids {
						swaps = append(swaps, driver.Swap{Row: driver.Row{Key: driver.Key{ID: string(id)}}})
					}
					writers.Go(func() {
						if got, _ := w.Write(t.Context(), swaps); !errors.Is(got.Err, replyTo(ids).Err) || !slices.Equal(got.Value, replyTo(ids).Value) {
							t.Errorf("%s got %+v", ids, got)
						}
					})
					synctest.Wait()
				}
				writers.Wait()
				if want := strings.Fields(c.requests); !slices.Equal(slices.Sorted(slices.Values(requests)), slices.Sorted(slices.Values(want))) {
					t.Errorf("sent %q, want %q", requests, want)
				}
			})
		})
	}
}

var errBadValue = retry.Mark(errors.New("a bad value"), retry.Permanent)

func replyTo(ids string) WriteReply {
	switch {
	case strings.Contains(ids, "!"):
		return WriteReply{Err: errBadValue, Shared: 1}
	case strings.Contains(ids, "?"):
		return WriteReply{Value: driver.Results(len(ids), driver.Refused), Shared: 1}
	}
	return WriteReply{Value: driver.Results(len(ids), driver.Applied), Shared: 1}
}
