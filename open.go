package versa

import (
	"context"
	"errors"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/config"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
)

// createTimeout bounds the creation of a table, which takes the cloud services a while.
const createTimeout = 3 * time.Minute

// Open returns the repository that a URL names. The backend's package must be
// imported; its documentation gives the URL's form.
//
// With create=true, Open creates what is missing, safely when many processes do
// so at once. Otherwise it sends nothing, and a missing table or a wrong
// password shows at the first call.
func Open(ctx context.Context, url string, opts ...Option) (Repository, error) {
	r, err := open(ctx, url, opts)
	return r, describe(err, OpOpen, Key{})
}

func open(ctx context.Context, url string, opts []Option) (Repository, error) {
	s := settings{Settings: config.Default()}
	backend, target, err := s.ParseURL(url)
	if err != nil {
		return nil, err
	}
	if err := s.apply(opts); err != nil {
		return nil, err
	}
	target.Pool, target.Password, target.Serverless, target.Logger = s.Pool, s.Password, s.Serverless, s.Logger
	store, err := backend.Open(ctx, target)
	if err != nil {
		return nil, errs.New(ErrInvalid, err)
	}
	return start(ctx, store, s)
}

// New returns a repository over a store. Backends use it for their constructors
// over a caller's own pool or client. It closes the store if it fails.
func New(ctx context.Context, store driver.Store, opts ...Option) (Repository, error) {
	s := settings{Settings: config.Default()}
	if err := s.apply(opts); err != nil {
		_ = store.Close()
		return nil, describe(err, OpOpen, Key{})
	}
	r, err := start(ctx, store, s)
	return r, describe(err, OpOpen, Key{})
}

func start(ctx context.Context, store driver.Store, s settings) (Repository, error) {
	e, err := newEngine(store, s)
	if err != nil {
		_ = store.Close()
		return nil, err
	}
	r := &repository{engine: e, owner: true}
	if s.Namespace != nil {
		r.namespace = *s.Namespace
	}
	if _, canCreate := store.(driver.Admin); s.Create || (canCreate && e.limits.AlwaysCreate) {
		if err := r.run(r.client.NewCall(ctx, string(OpOpen), nil), e.createTable); err != nil {
			_ = r.Close()
			return nil, err
		}
	}
	return r, nil
}

func (e *engine) createTable(c *request.Call) error {
	admin, ok := e.backend.(driver.Admin)
	if !ok {
		return errs.New(ErrInvalid, errors.New("this backend cannot create its table; create it yourself, and leave out create=true"))
	}
	return c.Retry(0, func() error {
		ctx, cancel := context.WithTimeout(c.Context(), createTimeout)
		defer cancel()
		return admin.CreateTable(ctx)
	})
}
