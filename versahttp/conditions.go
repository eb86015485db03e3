// Package versahttp carries Versa's guarantees over HTTP.
//
// In a service, [Check], [NotModified] and [WriteOptions] apply a request's
// If-Match, If-None-Match and Idempotency-Key, [SetETag] sends a version, and
// [WriteError] a failure. [Handler] puts them together for plain records.
//
// In its client, [Transport] retries under an idempotency key, so a reply lost on
// either side of the service still gives one write.
package versahttp

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/versa-store/versa"
)

// IdempotencyKeyHeader is the header that makes a request safe to repeat.
const IdempotencyKeyHeader = "Idempotency-Key"

// SetETag sets the response's ETag to v. The empty version sets none.
func SetETag(w http.ResponseWriter, v versa.Version) {
	if v != "" {
		w.Header().Set("ETag", v.ETag())
	}
}

// Check says whether r may overwrite or delete a record whose version is current,
// which is empty if there is no record. It returns [ErrPreconditionFailed] if
// If-Match or If-None-Match says no, [ErrBadRequest] if one is malformed, and
// [ErrPreconditionRequired] unless r has If-Match or "If-None-Match: *".
//
// Call it within the function of an Update or Upsert. Then the check and the
// write are one step, a refusal never rests on a stale read, and a repeat under an
// idempotency key is not checked again.
func Check(r *http.Request, current versa.Version) error {
	match, noneMatch, err := conditionsOf(r)
	switch {
	case err != nil:
		return err
	case match == "" && noneMatch != "*":
		return ErrPreconditionRequired
	case match.excludes(current), noneMatch.includes(current):
		return ErrPreconditionFailed
	}
	return nil
}

// NotModified sets the ETag of the response to a GET or HEAD. If the request's
// conditions leave no body to send, it answers, with 304, 412 or 400, and returns true.
func NotModified(w http.ResponseWriter, r *http.Request, current versa.Version) bool {
	SetETag(w, current)
	switch match, noneMatch, err := conditionsOf(r); {
	case err != nil:
		WriteError(w, r, err)
	case match.excludes(current):
		WriteError(w, r, ErrPreconditionFailed)
	case noneMatch.includes(current):
		w.WriteHeader(http.StatusNotModified)
	default:
		return false
	}
	return true
}

// WriteOptions returns more, and the request's Idempotency-Key if it has one, bare
// or in quotation marks. A bad key makes the write ErrInvalid.
func WriteOptions(r *http.Request, more ...versa.WriteOption) []versa.WriteOption {
	key, given := field(r, IdempotencyKeyHeader)
	if !given {
		return more
	}
	if len(key) >= 2 && key[0] == '"' && key[len(key)-1] == '"' {
		key = key[1 : len(key)-1]
	}
	return append([]versa.WriteOption{versa.IdempotencyKey(key)}, more...)
}

// field returns a header's lines as the one value that they stand for.
func field(r *http.Request, name string) (value string, given bool) {
	lines := r.Header.Values(name)
	return strings.TrimSpace(strings.Join(lines, ", ")), len(lines) > 0
}

func conditionsOf(r *http.Request) (match, noneMatch tagList, err error) {
	if match, err = tagsOf(r, "If-Match"); err == nil {
		noneMatch, err = tagsOf(r, "If-None-Match")
	}
	return match, noneMatch, err
}

// A tagList is the well-formed value of If-Match or If-None-Match. It is empty if the header is absent.
type tagList string

const entityTag = `(?:W/)?"[^\x00-\x20"\x7f]*"`

var (
	tagPattern  = regexp.MustCompile(entityTag)
	listPattern = regexp.MustCompile(`^[ \t,]*` + entityTag + `(?:[ \t]*,[ \t,]*` + entityTag + `)*[ \t,]*$`)
)

func tagsOf(r *http.Request, name string) (tagList, error) {
	value, given := field(r, name)
	if given && value != "*" && !listPattern.MatchString(value) {
		return "", badRequest(name + " must be * or a list of ETags, each in its quotation marks")
	}
	return tagList(value), nil
}

// includes takes a tag that is no version of ours for one that does not match.
func (l tagList) includes(current versa.Version) bool {
	for _, tag := range tagPattern.FindAllString(string(l), -1) {
		if v, err := versa.ParseETag(tag); err == nil && v == current {
			return true
		}
	}
	return l == "*" && current != ""
}

func (l tagList) excludes(current versa.Version) bool { return l != "" && !l.includes(current) }
