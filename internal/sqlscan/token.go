package sqlscan

import (
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// Token returns the scan token that resumes after key. It includes the kind,
// because a scan across partitions may stop at a row of any kind.
func Token(key driver.Key) string { return string('0'+rune(key.Kind)) + key.Token() }

// parseToken returns the key in r's Token, which is not empty. The key lies within the index range that r walks.
func parseToken(r driver.Range) (driver.Key, error) {
	kind := driver.Kind(r.Token[0] - '0')
	if kind > 9 || (kind != r.Kind && !r.AllPartitions) {
		return driver.Key{}, retry.Mark(driver.ErrBadToken, retry.Permanent)
	}
	if r.Token = r.Token[1:]; r.AllPartitions {
		r.Kind, r.From, r.To = kind, "", ""
	}
	return driver.ParseKeyToken(r)
}
