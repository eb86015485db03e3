package sqlpolicy

import (
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// Token returns the scan token that resumes after key. It holds the kind too,
// since a walk of the index across partitions may stop at a row of any.
func Token(key driver.Key) string { return string('0'+rune(key.Kind)) + key.Token() }

// ParseToken returns the key in r's Token, which is not empty. It lies within the stretch of the index that r walks.
func ParseToken(r driver.Range) (driver.Key, error) {
	kind := driver.Kind(r.Token[0] - '0')
	if kind > 9 || (kind != r.Kind && !r.AllPartitions) {
		return driver.Key{}, retry.Mark(driver.ErrBadToken, retry.Permanent)
	}
	if r.Token = r.Token[1:]; r.AllPartitions {
		r.Kind, r.From, r.To = kind, "", ""
	}
	return driver.ParseKeyToken(r)
}
