package conformance

import (
	"net/url"
	"os"
	"strings"

	"github.com/versa-store/versa/internal/connstr"
)

var secretVariables = []string{"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_COSMOS_KEY", "AZURE_CLIENT_SECRET", "PGPASSWORD"}

// secretsOf returns the secrets that a backend may know when it opens a URL.
func secretsOf(rawURL string) (secrets []string) {
	add := func(secret string) {
		if secret != "" {
			secrets = append(secrets, secret, url.QueryEscape(secret), strings.TrimPrefix(url.UserPassword("", secret).String(), ":"))
		}
	}
	for _, name := range secretVariables {
		add(os.Getenv(name))
	}
	if u, query, err := connstr.ParseURL(rawURL); err == nil {
		password, _ := u.User.Password()
		add(password)
		for name := range query {
			if connstr.IsSecret(name) {
				add(query.Get(name))
			}
		}
	}
	return secrets
}

// secretHider guards reports against a backend whose errors show a secret.
func secretHider(rawURL string) func(string) string {
	var pairs []string
	for _, secret := range secretsOf(rawURL) {
		pairs = append(pairs, secret, "[hidden]")
	}
	return strings.NewReplacer(pairs...).Replace
}

// A hiddenError is an error with the secrets taken out of its text.
type hiddenError struct {
	text  string
	cause error
}

func (e hiddenError) Error() string { return e.text }
func (e hiddenError) Unwrap() error { return e.cause }
