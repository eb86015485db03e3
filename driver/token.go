package driver

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/versa-store/versa/retry"
)

// ErrBadToken is what a Store wraps, marked permanent, when a Range's Token is not one of its own.
var ErrBadToken = errors.New("the cursor does not belong to this listing")

// Token returns a scan token for a Store that resumes after a key.
func (k Key) Token() string {
	return k.Namespace + "\x00" + k.Partition + "\x00" + k.ID
}

// ParseKeyToken returns the key from which [Key.Token] made r.Token. It returns
// [ErrBadToken] if the token is malformed, or the key lies outside r.
func ParseKeyToken(r Range) (Key, error) {
	if parts := strings.Split(r.Token, "\x00"); len(parts) == 3 && len(r.Token) < 1024 && utf8.ValidString(r.Token) {
		key := Key{Namespace: parts[0], Partition: parts[1], Kind: r.Kind, ID: parts[2]}
		if key.Partition != "" && key.ID != "" && r.Holds(key) {
			return key, nil
		}
	}
	return Key{}, retry.Mark(ErrBadToken, retry.Permanent)
}
