package conformance_test

import (
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/versa-store/versa"
)

func FuzzNoBackendShowsAPasswordInAnError(f *testing.F) {
	for _, rest := range []string{
		"127.0.0.1:1/db", "127.0.0.1:1/db/c?tls=false", "127.0.0.1:99999/db", "127.0.0.1:1,[::1]:2/db", "[::1/db", "/db?socket=s", "",
		"localhost/db?sslmode=x", "localhost/db?port=x", "localhost/db?connect_timeout=x", "localhost/db?service=x", "localhost/db?sslrootcert=x",
		"localhost/db/c?tls=maybe", "localhost/db/c?ca_file=x", "localhost/db?table=a;b", "localhost/%00/%22", "localhost/db?rls=2",
		"records?region=us-east-1&endpoint=http://127.0.0.1:1", "records?region=X&profile=x", "records?read_endpoint=x",
	} {
		f.Add("", "", rest)
		f.Add("a@b,", "%2F=", rest)
	}
	f.Chdir(f.TempDir())
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_EC2_METADATA_DISABLED": "true", "AZURE_COSMOS_KEY": "a2V5",
		"AWS_CONFIG_FILE": filepath.Join(f.TempDir(), "none"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(f.TempDir(), "none"),
	} {
		f.Setenv(name, value)
	}
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, before, after, rest string) {
		if plain, _ := url.QueryUnescape(rest); strings.Contains(rest+plain, secret) {
			return
		}
		password, separator := before+secret+after, map[bool]string{false: "?", true: "&"}[strings.Contains(rest, "?")]
		for _, scheme := range []string{"postgres://", "mysql://", "dynamodb://", "cosmos://", "memory://"} {
			wantNoSecret(t, scheme+"user:"+password+"@"+rest, secret)
			wantNoSecret(t, scheme+rest+separator+"password="+url.QueryEscape(password), secret)
			wantNoSecret(t, scheme+rest, secret)
		}
		wantNoSecret(t, "sqlite://user:"+password+"@"+rest, secret) // without a user it would create a file
	})
}

func wantNoSecret(t *testing.T, address, secret string) {
	if reachesOut(address) {
		return
	}
	repo, err := versa.Open(t.Context(), address)
	if err == nil {
		if err := repo.Close(); err != nil {
			t.Errorf("closing %q: %v", address, err)
		}
		return
	}
	if !errors.Is(err, versa.ErrInvalid) || strings.Contains(err.Error(), secret) {
		t.Errorf("%q: got %v", address, err)
	}
}

// reachesOut reports whether opening a URL could connect, or read a file outside the test's folder.
func reachesOut(address string) bool {
	_, rawQuery, _ := strings.Cut(address, "?")
	query, _ := url.ParseQuery(rawQuery)
	for name, values := range query {
		namesFile := strings.HasSuffix(name, "file") || strings.HasSuffix(name, "cert") || name == "sslkey"
		if name == "create" || (namesFile && strings.ContainsAny(values[0], `/\`)) {
			return true
		}
	}
	return false
}
