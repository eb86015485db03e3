package cosmos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

const keyVariable = "AZURE_COSMOS_KEY"

// A connector makes a client for one account, with its credentials.
type connector func(*azcosmos.ClientOptions) (*azcosmos.Client, error)

func connectorFor(endpoint *url.URL, user *url.Userinfo, entra func() (azcore.TokenCredential, error)) (connector, error) {
	password, _ := user.Password()
	switch key := strings.TrimSpace(cmp.Or(password, os.Getenv(keyVariable))); {
	case user != nil && password == "":
		return nil, errors.New("the URL has a user but no key; write cosmos://:KEY@HOST/..., or set $" + keyVariable)
	case key != "":
		return keyConnector(endpoint, key)
	case endpoint.Scheme != "https":
		return nil, errors.New("tls=false needs an account key, since an Entra ID token would travel in the clear; set $" + keyVariable)
	}
	credential, err := entra()
	if err != nil {
		return nil, fmt.Errorf("$%s is not set, and Entra ID is not set up: %w", keyVariable, err)
	}
	return func(o *azcosmos.ClientOptions) (*azcosmos.Client, error) {
		return azcosmos.NewClient(endpoint.String(), entraCredential{credential}, o)
	}, nil
}

func keyConnector(endpoint *url.URL, key string) (connector, error) {
	credential, err := azcosmos.NewKeyCredential(key)
	if err != nil {
		return nil, errors.New("the account key, from the URL or $" + keyVariable + ", is not base64; give the key alone, not a connection string")
	}
	return func(o *azcosmos.ClientOptions) (*azcosmos.Client, error) {
		return azcosmos.NewClientWithKey(endpoint.String(), credential, o)
	}, nil
}

// An entraCredential classifies its errors at once, because they cannot be recognised after the SDK has wrapped them.
type entraCredential struct{ azcore.TokenCredential }

func (c entraCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	// Only the SDK's own request for the account is detached from the caller's context. It is never sent, so it needs no token.
	if t, ok := ctx.Value(requestStateKey{}).(*requestState); ok && ctx.Done() != t.done {
		return azcore.AccessToken{}, nil
	}
	token, err := c.TokenCredential.GetToken(ctx, options)
	if err != nil {
		err = classifySignIn(err)
	}
	return token, err
}

// classifySignIn marks the failure to get a token.
func classifySignIn(err error) error {
	transient := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if failed, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok {
		// azidentity would retry these by itself, if the SDK did not pass our retry options on to it.
		// A managed identity's service answers 404 or 410 while it is being updated.
		resp := failed.RawResponse
		transient = resp == nil || resp.StatusCode >= http.StatusInternalServerError ||
			runtime.HasStatusCode(resp, http.StatusNotFound, http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests)
	}
	if transient {
		return retry.Mark(fmt.Errorf("signing in to Entra ID: %w", err), retry.NotApplied)
	}
	return retry.Mark(fmt.Errorf("%w: set $%s, or sign in to Entra ID: %w", driver.ErrDenied, keyVariable, err), retry.Permanent)
}
