package cosmos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

var (
	errPartlyApplied = errors.New("the server applied only part of a batch; its batches are not atomic, as is reported of the vNext emulator")
	errNoCause       = errors.New(`the server refused a write although its row is unchanged; "versa doctor" checks the container`)
)

// A write translates swaps, which expect versions, into operations that expect ETags. A check
// changes a row's ETag but not its version, so a failed ETag condition is not yet a conflict.
// The swaps are refused only if the primary replica shows another version.
type write struct {
	*store
	swaps []driver.Swap
	bases []state // for each swap, the row that it is sent against
}

func (s *store) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	w := write{s, swaps, make([]state, len(swaps))}
	for i := range swaps {
		if swaps[i].Expect != "" {
			w.bases[i], _ = s.seen.Get(swaps[i].Row.Key)
		}
	}
	for {
		if results, err := w.findBases(ctx); results != nil || err != nil {
			return results, retry.Unapplied(err)
		}
		if results, err := w.attempt(ctx); results != nil || err != nil {
			return results, err
		}
	}
}

// findBases reads the rows that are not known at their expected versions. It returns results if one is at another.
func (w *write) findBases(ctx context.Context) ([]driver.Result, error) {
	var unknown []int
	var keys []driver.Key
	for i := range w.swaps {
		if w.bases[i].version != w.swaps[i].Expect {
			unknown, keys = append(unknown, i), append(keys, w.swaps[i].Row.Key)
		}
	}
	if keys == nil {
		return nil, nil
	}
	items, err := w.readItems(ctx, keys, false)
	if err != nil {
		return nil, err
	}
	for j, i := range unknown {
		if w.bases[i] = items[j].state; w.bases[i].version == w.swaps[i].Expect {
			continue
		}
		if results, err := w.askPrimary(ctx, i); results != nil || err != nil {
			return results, err
		}
	}
	return nil, nil
}

// askPrimary reads one swap's row from the primary replica. It returns a refusal if the row has another version.
func (w *write) askPrimary(ctx context.Context, i int) ([]driver.Result, error) {
	latest, err := w.readPrimary(ctx, w.swaps[i].Row.Key)
	if err != nil {
		return nil, err
	}
	if w.bases[i] = latest.state; latest.row.Version == w.swaps[i].Expect {
		return nil, nil
	}
	results := driver.Results(len(w.swaps), driver.Refused)
	results[i].Current = &latest.row
	return results, nil
}

// attempt sends the swaps once. With neither results nor an error, only an ETag was stale.
func (w *write) attempt(ctx context.Context) ([]driver.Result, error) {
	docs := w.documents(time.Now())
	replies := w.submit(ctx, docs)
	cause := slices.IndexFunc(replies, func(r reply) bool { return r.err != nil && r.Code != http.StatusFailedDependency })
	switch {
	case !slices.ContainsFunc(replies, func(r reply) bool { return r.err != nil }):
		w.presence.confirm()
		w.remember(docs, replies)
		return driver.Results(len(w.swaps), driver.Applied), nil
	case slices.ContainsFunc(replies, reply.succeeded):
		// As "perhaps applied", the core would read the part that was written, and report a success.
		return nil, retry.Mark(fmt.Errorf("%w: %w", versa.ErrOutcomeUnknown, errPartlyApplied), retry.Permanent)
	case cause < 0:
		return nil, errors.New("a batch failed, and the reply names no cause")
	case !replies[cause].refused():
		return nil, replies[cause].err
	}
	return w.explainRefusal(ctx, cause)
}

// explainRefusal finds out whether the swap at index cause met another version, or only another ETag.
func (w *write) explainRefusal(ctx context.Context, cause int) ([]driver.Result, error) {
	sent := w.bases[cause].etag
	results, err := w.askPrimary(ctx, cause)
	switch {
	case errors.Is(err, driver.ErrNoTable):
		return nil, err
	case err != nil:
		// The request may have been delivered twice, and refused because its first delivery was applied.
		return nil, retry.MarkAfter(fmt.Errorf("reading what refused a write: %w", err), retry.PerhapsApplied, retry.After(err))
	case results != nil:
		return results, nil
	case w.bases[cause].etag == sent:
		return nil, retry.Mark(errNoCause, retry.NotApplied)
	}
	// A batch stops at its first stale ETag. Forgetting the later ones has them read together, rather than one in each attempt.
	clear(w.bases[cause+1:])
	return nil, nil
}

// documents returns what each swap stores; nil for a check.
func (w *write) documents(now time.Time) []*document {
	docs := make([]*document, len(w.swaps))
	for i := range w.swaps {
		if swap := &w.swaps[i]; !swap.Check {
			docs[i] = newDocument(new(swap.Apply(driver.Row{Trail: w.bases[i].trail})), now)
		}
	}
	return docs
}

// remember caches the states that a successful write left, so that the next write needs no read.
func (w *write) remember(docs []*document, replies []reply) {
	for i, d := range docs {
		written := w.bases[i]
		if d != nil {
			written = d.state()
		}
		// An empty If-Match would be no condition at all.
		if written.etag = replies[i].ETag; written.etag != "" {
			w.seen.Add(w.swaps[i].Row.Key, written)
		}
	}
}

// submit sends a lone document by itself, and anything else as a batch.
func (w *write) submit(ctx context.Context, docs []*document) []reply {
	if len(docs) == 1 && docs[0] != nil {
		return []reply{w.submitOne(ctx, docs[0])}
	}
	bodies, err := encodeBatch(docs)
	if err != nil {
		return []reply{{err: err}}
	}
	batch := w.container.NewTransactionalBatch(azcosmos.NewPartitionKeyString(partitionOf(w.swaps[0].Row.Key)))
	for i, body := range bodies {
		id, base := idOf(w.swaps[i].Row.Key), w.bases[i]
		switch {
		case w.swaps[i].Check:
			batch.PatchItem(id, checkOf(base), nil)
		case base.etag == "":
			batch.CreateItem(body, nil)
		default:
			batch.ReplaceItem(id, body, &azcosmos.TransactionalBatchItemOptions{IfMatchETag: &base.etag})
		}
	}
	return w.sendBatch(ctx, batch, len(docs))
}

// submitOne never upserts, since an upsert ignores its If-Match where there is no row.
func (w *write) submitOne(ctx context.Context, d *document) reply {
	body, err := d.encode()
	if err != nil {
		return reply{err: err}
	}
	partition, etag := azcosmos.NewPartitionKeyString(d.Partition), w.bases[0].etag
	return w.send(ctx, false, func(ctx context.Context) (*http.Response, error) {
		if etag == "" {
			resp, err := w.container.CreateItem(ctx, partition, body, &azcosmos.ItemOptions{})
			return resp.RawResponse, err
		}
		resp, err := w.container.ReplaceItem(ctx, partition, d.ID, body, &azcosmos.ItemOptions{IfMatchEtag: &etag})
		return resp.RawResponse, err
	})
}

// checkOf returns the write that stands for a check, as the SDK gives a read in
// a batch no condition. It tests the version, which is base64url, and not the
// ETag, so that checks of one row never refuse each other. Any write restarts
// the ttl, so it sets what is left of that.
func checkOf(base state) (patch azcosmos.PatchOperations) {
	patch.SetCondition("FROM c WHERE c.version = '" + base.version + "'")
	patch.AppendSet("/ttl", ttlUntil(base.removeAt, time.Now()))
	return patch
}
