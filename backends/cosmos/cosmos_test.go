package cosmos

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func TestBadURLs(t *testing.T) {
	t.Setenv(keyVariable, "")
	const base = "cosmos://:" + fakeKey + "@127.0.0.1:1"
	for address, want := range map[string]string{
		"cosmos:db/c":                              "lacks a host",
		base + "/db":                               "lacks a host",
		base + "/db/c/d":                           "need a name",
		base + "/db/..":                            "need a name",
		base + "/db/a%22b":                         "need a name",
		base + "/db/c?tls=no":                      "true or false",
		base + "/db/c?region=x":                    "did you mean regions",
		base + "/db/c?ca_file=missing.pem":         "missing.pem",
		base + "/db/c?tls=false&ca_file=x":         "means nothing",
		"cosmos://127.0.0.1:1/db/c?tls=false":      "needs an account key",
		"cosmos://" + fakeKey + "@127.0.0.1:1/d/c": "no key",
		"cosmos://:" + fakeKey + "!@127.0.0.1/d/c": "not base64",
	} {
		_, err := versa.Open(t.Context(), address)
		if !errors.Is(err, versa.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), fakeKey) {
			t.Errorf("%s: got %v, want %q and no key", address, err, want)
		}
	}
	_, err := New(t.Context(), nil, Config{"db", "c"})
	is(t, err, versa.ErrInvalid)
}

func TestKeyFromTheEnvironment(t *testing.T) {
	t.Setenv(keyVariable, " "+fakeKey+"\r\n")
	f := newFake(t)
	repo, s := openStore(t, strings.Replace(f.address(), ":"+fakeKey+"@", "", 1), versa.WithPool(versa.PoolPolicy{MaxOpen: 3}))
	must(repo.Create(t.Context(), testKey, one))
	equal(t, "pool", s.PoolStats(), driver.PoolStats{MaxOpen: 3, Open: 1, Idle: 1})
}

func newTLSFake(t *testing.T) (f *fake, caFile string) {
	f = &fake{docs: map[string]document{}, account: answer(200, `{"userConsistencyPolicy":{"defaultConsistencyLevel":"Strong"}}`)}
	f.Server = httptest.NewUnstartedServer(f)
	f.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.StartTLS()
	t.Cleanup(f.Close)
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	is(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.Certificate().Raw}), 0o600), nil)
	return f, caFile
}

func TestTLS(t *testing.T) {
	secure, caFile := newTLSFake(t)
	repo, _ := openStore(t, strings.Replace(secure.address(), "tls=false", "ca_file="+url.QueryEscape(caFile), 1))
	must(repo.Create(t.Context(), testKey, one))
	for _, f := range []*fake{secure, newFake(t)} {
		_, s := openStore(t, strings.TrimSuffix(f.address(), "?tls=false"))
		_, err := s.Write(t.Context(), inserts(otherKey))
		if retry.ClassOf(err) != retry.Permanent || !strings.Contains(err.Error(), "ca_file, or tls=false") {
			t.Errorf("got %v", err)
		}
	}
}

type credentialFunc func(context.Context) (string, error)

func (f credentialFunc) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := f(ctx)
	return azcore.AccessToken{Token: token, ExpiresOn: time.Now().Add(time.Hour)}, err
}

func TestEntraID(t *testing.T) {
	t.Setenv(keyVariable, "")
	f, caFile := newTLSFake(t)
	open := func(credential credentialFunc) *store {
		config := driver.Config{URL: &url.URL{Host: f.Listener.Addr().String(), Path: "/db/c"}, Params: map[string]string{"ca_file": caFile}}
		s := must(openWith(config, func() (azcore.TokenCredential, error) { return credential, nil })).(*store)
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	s := open(func(context.Context) (string, error) { return "token", nil })
	f.next(f.expecting(t, "Authorization", "type=aad&ver=1.0&sig=token"))
	must(s.Write(t.Context(), inserts(testKey)))
	equal(t, "level", must(s.own.readAccount(t.Context())).Consistency.Level, "Strong")
	equal(t, "requests", f.requests(), "create account")

	_, err := open(func(context.Context) (string, error) { return "", errors.New("nobody is signed in") }).Write(t.Context(), inserts(otherKey))
	is(t, err, driver.ErrDenied)
	equal(t, "class when nobody is signed in", retry.ClassOf(err), retry.Permanent)

	_, err = open(func(context.Context) (string, error) { return "", &azidentity.AuthenticationFailedError{} }).Write(t.Context(), inserts(otherKey))
	equal(t, "class when Entra ID does not answer", retry.ClassOf(err), retry.NotApplied)

	_, err = open(func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }).Write(briefly(t), inserts(otherKey))
	is(t, err, context.DeadlineExceeded)
	equal(t, "class past the deadline", retry.ClassOf(err), retry.NotApplied)
	equal(t, "requests without a token", f.requests(), "")
}
