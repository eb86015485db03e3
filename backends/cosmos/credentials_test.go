package cosmos

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A fakeIdentityService is a transport that answers a managed identity itself, and opens no connection.
type fakeIdentityService struct{ status atomic.Int32 }

func (s *fakeIdentityService) Do(req *http.Request) (*http.Response, error) {
	status, body := int(s.status.Load()), `{"error":"unknown"}`
	if status == http.StatusOK {
		body = `{"access_token":"token","expires_in":"3600","token_type":"Bearer"}`
	}
	w := httptest.NewRecorder()
	answer(status, body)(w, req)
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

// credential has an identity of its own, since the whole process shares one cache of tokens.
func (s *fakeIdentityService) credential() (azcore.TokenCredential, error) {
	return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
		ID: azidentity.ClientID(rand.Text()), ClientOptions: azcore.ClientOptions{Transport: s},
	})
}

func TestManagedIdentityFailures(t *testing.T) {
	t.Setenv(keyVariable, "")
	f, caFile := newTLSFake(t)
	// A client whose first request for the regions has failed repeats it in the background, and stores
	// the answer without a lock. So it is never given one, or the race detector would report the SDK.
	f.change(func() { f.account = answer(http.StatusBadRequest, `{}`) })
	for status, class := range map[int32]retry.Class{
		404: retry.NotApplied, 408: retry.NotApplied, 410: retry.NotApplied, 429: retry.NotApplied, 500: retry.NotApplied,
		400: retry.Permanent, 403: retry.Permanent,
	} {
		var service fakeIdentityService
		config := driver.Config{URL: &url.URL{Host: f.Listener.Addr().String(), Path: "/db/c"}, Params: map[string]string{"ca_file": caFile}}
		own := must(openWith(config, service.credential))
		client := must(azcosmos.NewClient(f.URL, must(service.credential()), &azcosmos.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: f.Client()}}))
		for name, s := range map[string]driver.Store{"own": own, "borrowed": must(newStore(client, Config{"db", "c"}, nil))} {
			what, swaps := fmt.Sprint(status, " on a client that is ", name), inserts(testKey)
			swaps[0].Row.Key.ID = rand.Text()
			service.status.Store(status)
			_, err := s.Write(t.Context(), swaps)
			equal(t, what+": class", retry.ClassOf(err), class)
			equal(t, what+": denied", errors.Is(err, driver.ErrDenied), class == retry.Permanent)
			service.status.Store(http.StatusOK)
			_, err = s.Write(t.Context(), swaps)
			is(t, errors.Join(err, s.Close()), nil)
		}
	}
}
