package dynamo

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/versa-store/versa/driver"
)

// A position is where a scan of the whole table stands.
//
// The service may stop at another tenant's item, and a token ends up in a user's
// hands. So a token shows only the last row returned, and the rest is encrypted.
// Another process cannot decrypt it, and resumes after that row instead: it
// skips the same items again, and returns the same rows.
type position struct {
	After   address // the last item examined
	Examine int     // how many items the next request should examine, if more than its limit
	lastRow string  // the driver.Key.Token of the last row returned, if there was one
}

// past records the last of the rows that a step returns.
func (p position) past(rows []driver.Row) position {
	if len(rows) > 0 {
		p.lastRow = rows[len(rows)-1].Key.Token()
	}
	return p
}

// A tokenCipher encrypts positions under a key that never leaves its store.
type tokenCipher struct{ aead cipher.AEAD }

func newTokenCipher() tokenCipher {
	// None of these fails with a key of this size.
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return tokenCipher{aead}
}

const tokenSeparator = " " // not in base64

func (s tokenCipher) token(p position) string {
	plain, _ := json.Marshal(p) // strings and a number
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, plain, []byte(p.lastRow))) + tokenSeparator + p.lastRow
}

func (s tokenCipher) parseToken(r *driver.Range) (p position, err error) {
	if r.Token == "" {
		return p, nil
	}
	encoded, lastRow, found := strings.Cut(r.Token, tokenSeparator)
	sealed, err := base64.RawURLEncoding.DecodeString(encoded)
	if !found || err != nil || len(sealed) <= s.aead.Overhead() {
		return p, permanent(driver.ErrBadToken)
	}
	if lastRow != "" {
		within := *r
		within.Token = lastRow
		key, err := driver.ParseKeyToken(within)
		if err != nil {
			return p, err
		}
		p = position{After: addressOf(key), lastRow: lastRow}
	}
	if plain, err := s.aead.Open(nil, nil, sealed, []byte(lastRow)); err == nil {
		return p, json.Unmarshal(plain, &p)
	}
	return p, nil
}
