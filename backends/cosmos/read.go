package cosmos

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"
	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa/driver"
)

const (
	// Up to maxPointReads keys of a partition cost no more request units read singly than in a query.
	maxPointReads   = 3
	concurrentReads = 16
)

func (s *store) Read(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	return rowsOf(s.readItems(ctx, keys, false))
}

func (s *store) ReadEventual(ctx context.Context, keys []driver.Key) ([]driver.Row, error) {
	return rowsOf(s.readItems(ctx, keys, true))
}

func rowsOf(items []item, err error) ([]driver.Row, error) {
	if err != nil {
		return nil, err
	}
	rows := make([]driver.Row, len(items))
	for i := range items {
		rows[i] = items[i].row
	}
	return rows, nil
}

func (s *store) readItems(ctx context.Context, keys []driver.Key, eventual bool) (_ []item, err error) {
	items := make([]item, len(keys))
	if len(keys) == 1 {
		items[0], err = s.readItem(ctx, keys[0], eventual)
		return items, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for partition, places := range placesByPartition(keys) {
		if len(places) > maxPointReads {
			group.Go(func() error { return s.queryItems(ctx, partition, places, items, eventual) })
			continue
		}
		for key, i := range places {
			group.Go(func() (err error) {
				items[i], err = s.readItem(ctx, key, eventual)
				return err
			})
		}
	}
	return items, group.Wait()
}

// placesByPartition returns the index of each key, by partition key.
func placesByPartition(keys []driver.Key) map[string]map[driver.Key]int {
	places := map[string]map[driver.Key]int{}
	for i, key := range keys {
		partition := partitionOf(key)
		if places[partition] == nil {
			places[partition] = map[driver.Key]int{}
		}
		places[partition][key] = i
	}
	return places
}

// queryItems reads keys of one partition into their places in items.
func (s *store) queryItems(ctx context.Context, partition string, places map[driver.Key]int, items []item, eventual bool) error {
	q := query{partition: partition, eventual: eventual, limit: len(places)}
	ids := make([]string, 0, len(places))
	for key := range places {
		ids = append(ids, q.param(idOf(key)))
	}
	q.where("c.pk = "+q.param(partition), in("c.id", ids))
	return s.forEach(ctx, &q, func(found item) {
		if i, asked := places[found.row.Key]; asked {
			items[i] = found
		}
	})
}

// consistency returns what a read must catch up with, and the level to ask for.
func (s *store) consistency(eventual bool) (snapshot, *azcosmos.ConsistencyLevel) {
	if eventual {
		return nil, azcosmos.ConsistencyLevelEventual.ToPtr()
	}
	return s.session.snapshot(), nil
}

// readItem is a point read. Unless eventual, it shows at least what this store has seen.
func (s *store) readItem(ctx context.Context, key driver.Key, eventual bool) (item, error) {
	known, level := s.consistency(eventual)
	partition := azcosmos.NewPartitionKeyString(partitionOf(key))
	r := s.send(ctx, eventual, func(ctx context.Context) (*http.Response, error) {
		resp, err := s.container.ReadItem(ctx, partition, idOf(key), &azcosmos.ItemOptions{SessionToken: known.header(), ConsistencyLevel: level})
		return resp.RawResponse, err
	})
	if known.missedBy(r) {
		return s.readPrimary(ctx, key)
	}
	return s.itemIn(ctx, key, r, eventual)
}

// readPrimary returns the latest state of a key, at any consistency level.
func (s *store) readPrimary(ctx context.Context, key driver.Key) (item, error) {
	return s.itemIn(ctx, key, s.getFromPrimary(ctx, partitionOf(key), idOf(key)), false)
}

// pingPrimary reads a document that never exists from the primary replica of a partition, or of any.
// That shows whether the container is ready, and brings the primary's session token.
func (s *store) pingPrimary(ctx context.Context, partition string) error {
	const unused = "ping"
	if r := s.getFromPrimary(ctx, cmp.Or(partition, unused), unused); !r.absent() {
		return r.err
	}
	return nil
}

// getFromPrimary sends a batch, since that runs on the primary even if it only reads.
func (s *store) getFromPrimary(ctx context.Context, partition, id string) reply {
	known := s.session.snapshot()
	batch := s.container.NewTransactionalBatch(azcosmos.NewPartitionKeyString(partition))
	batch.ReadItem(id, nil)
	r := s.sendBatch(ctx, batch, 1)[0]
	s.session.rewind(known, r.header.Get(sessionHeader))
	return r
}

// itemIn returns what the reply to a read of key says of it.
func (s *store) itemIn(ctx context.Context, key driver.Key, r reply, eventual bool) (item, error) {
	if r.absent() {
		return item{}, s.confirmMiss(ctx, r, eventual)
	}
	if r.err != nil {
		return item{}, r.err
	}
	found, err := decodeItem(r.Body)
	if err == nil && found.row.Key != key {
		err = foreign(errors.New("its pk or sort member does not match its address"))
	}
	if err != nil {
		return item{}, err
	}
	s.presence.confirm()
	s.seen.Add(key, found.state)
	return found, nil
}
