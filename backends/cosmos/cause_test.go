package cosmos

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

// Reads of several keys share a context, which the first to fail cancels with its error.
func TestARequestTakesNoOthersRefusalForItsReply(t *testing.T) {
	f := newFake(t)
	_, s := f.open(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	f.next(func(_ http.ResponseWriter, r *http.Request) {
		cancel(&azcore.ResponseError{RawResponse: &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}})
		<-r.Context().Done()
	})
	if _, err := s.readItem(ctx, inserts(testKey)[0].Row.Key, false); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
