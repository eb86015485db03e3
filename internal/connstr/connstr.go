// Package connstr parses Versa's URLs, and recognises connection strings of any
// form, so that no secret in one is taken for a name and quoted in an error.
package connstr

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const secretNames = `(?i:password|passwd|pwd|\bpass|secret|token|signature|(?:account|access|api)[ _-]?key)`

var (
	secretName    = regexp.MustCompile(secretNames + `$`)
	secretSetting = regexp.MustCompile(secretNames + `\s*=`)
	userinfo      = regexp.MustCompile(`(?s):.*@`)
	mysqlAddress  = regexp.MustCompile(`@(tcp[46]?|unix)\(`) // as in user:password@tcp(host)/db
	windowsDrive  = regexp.MustCompile(`^/?[A-Za-z]:[/\\]`)

	otherForms = regexp.MustCompile(`(?is)` + strings.Join([]string{
		`://[^/]*@`, `://[^/]*:.*@`, // a URL with a user, whose password may hold a slash
		`^\s*jdbc:`, mysqlAddress.String(),
		`:.*@([\w.-]*/|[\w.-]+:\d|\[.*\])`, // user:password@host/db
		`(^|[\s;])(host|server|data source|dbname|database|accountendpoint)\s*=.*[\s;]\w+\s*=`,
	}, "|"))
)

// IsSecret reports whether a URL parameter's name is that of a password, key or token.
func IsSecret(name string) bool { return secretName.MatchString(name) }

// MayHoldSecret reports whether text has USER:PASSWORD@ or a setting such as
// password= in it. It errs towards yes: "user:ada@example.com" may.
func MayHoldSecret(text string) bool {
	return secretSetting.MatchString(text) || userinfo.MatchString(text)
}

// Resembles reports whether text is more likely a connection string than a name:
// a URL with credentials, or the form of libpq, JDBC, ADO.NET, Azure or Go's MySQL driver.
func Resembles(text string) bool {
	return secretSetting.MatchString(text) || otherForms.MatchString(text)
}

var (
	errEmpty     = errors.New(`the URL is empty; try "sqlite:data.db" or "memory:"`)
	errMalformed = errors.New("the URL is malformed; write SCHEME://USER:PASSWORD@HOST:PORT/PATH?NAME=VALUE&NAME=VALUE, " +
		"and percent-encode any @ : / ? # % & = ; or space within a part")
)

// ParseURL returns a URL and its parameters. It refuses one in which a secret
// seems to have ended up in a part that drivers and servers quote, such as the
// host or the database. Its errors quote nothing.
func ParseURL(raw string) (*url.URL, url.Values, error) {
	raw = strings.TrimSpace(raw)
	if raw == "" {
		return nil, nil, errEmpty
	}
	u, err := url.Parse(raw)
	if err != nil || u.Scheme == "" || strings.Contains(raw, "#") {
		return nil, nil, errMalformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || hasMisplacedSecret(u) {
		return nil, nil, errMalformed
	}
	return u, query, nil
}

// hasMisplacedSecret reads the path and the parameters as they were typed, so that percent-encoding lets any name through.
func hasMisplacedSecret(u *url.URL) bool {
	path := u.Opaque + typedPath(u)
	if (u.Host != "" || u.User != nil) && strings.Contains(path+u.RawQuery, "@") {
		return true // the end of a password that held a / or a ?
	}
	for param := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, _ := strings.Cut(param, "=")
		if strings.Contains(name, "@") || (!IsSecret(name) && name != "namespace" && MayHoldSecret(value)) {
			return true
		}
	}
	return secretSetting.MatchString(u.User.Username()+"@"+u.Host) || mysqlAddress.MatchString(path) ||
		MayHoldSecret(windowsDrive.ReplaceAllString(path, ""))
}

// typedPath differs from EscapedPath, which encodes anew a path that was typed with a space in it.
func typedPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}
