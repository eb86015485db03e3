package cosmos

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

// regionsLifetime is how long the nearest region stays chosen, or passed over after a failure.
const regionsLifetime = time.Minute

// An account is the service's description of itself.
type account struct {
	Writable    []region `json:"writableLocations"`
	Readable    []region `json:"readableLocations"`
	Consistency struct {
		Level string `json:"defaultConsistencyLevel"`
	} `json:"userConsistencyPolicy"`
}

type region struct {
	Name     string `json:"name"`
	Endpoint string `json:"databaseAccountEndpoint"`
}

func (r region) host() string {
	u, err := url.Parse(r.Endpoint)
	if err != nil {
		return ""
	}
	return u.Host
}

// regionName makes "West Europe" and "westeurope" alike.
func regionName(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "")) }

// regionNames splits a list at its commas.
func regionNames(list string) []string {
	return strings.Fields(strings.ReplaceAll(regionName(list), ",", " "))
}

func (a *account) readHost(name string) string {
	for _, r := range a.Readable {
		if regionName(r.Name) == name {
			return r.host()
		}
	}
	return ""
}

// A router chooses each request's region. An account's own address leads to its
// first write region, so it asks for the regions only when that one has moved,
// or for a read that may go elsewhere.
type router struct {
	preferred   []string
	readAccount func(context.Context) (account, error)

	mu             sync.Mutex
	write, nearest string // hosts; empty: the URL's own
	moved          bool   // the write region may have changed
	lookedUp       time.Time
}

func (r *router) hostFor(ctx context.Context, nearest bool) string {
	if r.claimLookUp(nearest) {
		// Without an answer, the request goes where the last one did, and its own error is the one to report.
		if a, err := r.readAccount(ctx); err == nil {
			r.chooseHosts(&a)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if nearest {
		return cmp.Or(r.nearest, r.write)
	}
	return r.write
}

// claimLookUp reports, to one caller only, that it is time to ask for the regions.
func (r *router) claimLookUp(nearest bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := r.moved || (nearest && len(r.preferred) > 0 && time.Since(r.lookedUp) > regionsLifetime)
	if due {
		r.moved, r.lookedUp = false, time.Now()
	}
	return due
}

func (r *router) chooseHosts(a *account) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write, r.nearest = "", ""
	if len(a.Readable) < 2 || len(a.Writable) == 0 {
		return // nothing to choose, and an emulator may not know the address that it is reached by
	}
	r.write = a.Writable[0].host()
	for _, name := range r.preferred {
		r.nearest = cmp.Or(r.nearest, a.readHost(name))
	}
}

// failed takes note of a request to host that did not succeed.
func (r *router) failed(host string, err error) {
	moved, down := false, !errors.Is(err, context.Canceled)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		moved, down = statusOf(refusal.RawResponse).wrongRegion(), refusal.StatusCode >= http.StatusInternalServerError
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if down && host == r.nearest {
		r.nearest = ""
	}
	r.moved = r.moved || moved || (down && host != "" && host == r.write)
}
