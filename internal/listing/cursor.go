package listing

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"

	"github.com/versa-store/versa/internal/errs"
)

// A cursor is base64url of a checksum and a position: the last ID within a
// partition, the backend's own token across partitions. The checksum covers the
// query too, which ties the cursor to it.
const (
	cursorSumSize  = 9
	maxCursorBytes = 64 << 10
)

func cursorSum(query, position string) []byte {
	sum := sha256.Sum256([]byte(query + position))
	return sum[:cursorSumSize]
}

// makeCursor takes the digest of a query.
func makeCursor(query, position string) string {
	return base64.RawURLEncoding.EncodeToString(append(cursorSum(query, position), position...))
}

func parseCursor(query, cursor string) (position string, err error) {
	if len(cursor) <= maxCursorBytes {
		b, err := base64.RawURLEncoding.DecodeString(cursor)
		if err == nil && len(b) > cursorSumSize {
			position = string(b[cursorSumSize:])
			if bytes.Equal(b[:cursorSumSize], cursorSum(query, position)) && cursor == base64.RawURLEncoding.EncodeToString(b) {
				return position, nil
			}
		}
	}
	return "", errs.Invalidf("the cursor is mangled or from another query; pass a page's Next unchanged, with the query that gave it")
}
