package versa

import (
	"context"
	"errors"
	"sync"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/catalog"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/hotkey"
	"github.com/versa-store/versa/internal/recent"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
	"github.com/versa-store/versa/internal/span"
	"github.com/versa-store/versa/internal/sweep"
	"github.com/versa-store/versa/internal/watch"
)

// An engine is the layers beneath one opened table, which all of its namespaces share.
// docs/architecture.md says what each layer does.
type engine struct {
	combiner *hotkey.Combiner // nil if writes are not combined
	watchers *watch.Hub
	table    *commit.Table
	client   *request.Client
	span     *span.Store  // nil if the backend commits across partitions by itself
	backend  driver.Store // as it was opened, without the user's wrappers

	limits       driver.Limits
	interceptors []Interceptor
	close        func() error
}

func newEngine(backend driver.Store, s settings) (*engine, error) {
	store := backend
	for _, wrap := range s.wrappers {
		store = wrap(store)
	}
	e := &engine{backend: backend, limits: store.Limits(), interceptors: s.interceptors}
	if err := s.FitToBackend(&e.limits); err != nil {
		return nil, err
	}
	if !e.limits.SpansPartitions {
		e.span = span.New(store, e.limits, s.Now)
		store = e.span.Extended(backend)
	}
	e.client = request.NewClient(request.Config{
		Store: store, Backend: backend, Limits: e.limits,
		Retry: s.Retry, ContentionTimeout: s.ContentionTimeout, Batching: *s.Merging, Logger: s.Logger,
	})
	e.table = &commit.Table{
		Rows: new(row.Builder), Turns: new(commit.Turns), Sweeps: sweep.NewSchedule(backend, s.Now, s.Logger), Now: s.Now,
		MaxValueBytes: s.MaxValueBytes, IdempotencyTTL: s.IdempotencyTTL, ReadsMayLag: e.limits.ReadsMayLag,
		Catalog: catalog.NewCache(e.limits, s.Now), UsesIntents: e.span != nil,
	}
	if *s.Remembering {
		e.table.Recent = recent.New()
	}
	e.watchers = &watch.Hub{Table: e.table, NewCall: func(ctx context.Context) *request.Call { return e.ownCall(ctx, OpWatch, driver.Key{}) }}
	if *s.Merging {
		e.combiner = hotkey.New(func(ctx context.Context, op string, key driver.Key) *commit.Writer {
			return &commit.Writer{Table: e.table, Call: e.ownCall(ctx, Operation(op), key)}
		})
	}
	e.close = sync.OnceValue(func() error {
		e.client.Close()
		e.table.Sweeps.AtClose(e.ownCall(context.Background(), OpSweep, driver.Key{}))
		return store.Close()
	})
	return e, nil
}

// spanning returns a transaction of the backend as a store that commits across partitions.
func (e *engine) spanning(tx driver.Store) driver.Store {
	if e.span == nil {
		return tx
	}
	return span.New(tx, e.limits, e.table.Now)
}

func (e *engine) describeCall(op Operation, key driver.Key) *Call {
	return &Call{Op: op, Key: keyOf(key), Namespace: key.Namespace, System: e.limits.System, Table: e.limits.Table}
}

// ownCall returns a call that the library makes on its own account. Interceptors see only its attempts.
func (e *engine) ownCall(ctx context.Context, op Operation, key driver.Key) *request.Call {
	if len(e.interceptors) == 0 {
		return e.client.NewCall(ctx, string(op), nil)
	}
	return e.client.NewCall(ctx, string(op), attemptsOf(e.describeCall(op, key), e.interceptors))
}

// do runs body as one call of the user's, inside the interceptors.
func (r *repository) do(ctx context.Context, op Operation, key Key, body func(*request.Call) error) error {
	if len(r.interceptors) == 0 {
		return describe(r.run(r.client.NewCall(ctx, string(op), nil), body), op, key)
	}
	call := r.describeCall(op, r.storedKey(key))
	return interceptCall(ctx, r.interceptors, call, func(ctx context.Context) error {
		c := r.client.NewCall(ctx, string(op), attemptsOf(call, r.interceptors))
		defer call.setTally(&c.Tally)
		return describe(r.run(c, body), op, key)
	})
}

func (r *repository) run(c *request.Call, body func(*request.Call) error) error {
	defer c.Release()
	err := r.usable()
	if err == nil {
		err = c.Start()
	}
	if err == nil {
		err = body(c)
	}
	if f, ok := errs.As(err); ok && errors.Is(f.Kind, ErrConflict) {
		c.CountConflict()
	}
	return err
}

// writer returns the Writer of a call whose idempotency key, if it has one, belongs to a partition.
func (r *repository) writer(c *request.Call, partition string, options writeOptions) *commit.Writer {
	receipt := driver.Key{Namespace: r.namespace, Partition: partition, Kind: driver.Receipt, ID: options.idempotencyKey}
	return &commit.Writer{Table: r.table, Call: c, Receipt: receipt}
}

// storedKey returns where the repository's namespace keeps a record.
func (r *repository) storedKey(key Key) driver.Key {
	return driver.Key{Namespace: r.namespace, Partition: key.Partition, ID: key.ID}
}

// storedKeys validates keys too. Its error names the position of the first bad one.
func (r *repository) storedKeys(keys []Key) ([]driver.Key, error) {
	stored := make([]driver.Key, len(keys))
	for i, key := range keys {
		stored[i] = r.storedKey(key)
		if err := row.ValidateKey(stored[i]); err != nil {
			return nil, errs.At(err, i, stored[i])
		}
	}
	return stored, nil
}

func keyOf(key driver.Key) Key { return Key{key.Partition, key.ID} }

// recordOf returns a live row, or one from [row.Visible], as the user sees it.
func recordOf(r *driver.Row) Record {
	return Record{keyOf(r.Key), r.Value, Version(r.Version), r.UpdatedAt.Time(), r.ExpiresAt.Time()}
}
