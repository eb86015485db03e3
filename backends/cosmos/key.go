package cosmos

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/versa-store/versa/driver"
)

// maxIDLength is the limit of Microsoft's classic emulator, which is the strictest.
const maxIDLength = 254

// escape keeps ASCII letters, digits and hyphens, and writes any other byte as
// _ and two hex digits. Gateways and the SDK each mangle other characters.
func escape(text string) string {
	escaped := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' {
			escaped = append(escaped, c)
		} else {
			escaped = hex.AppendEncode(append(escaped, '_'), []byte{c})
		}
	}
	return string(escaped)
}

func unescape(text string) (string, error) {
	return url.PathUnescape(strings.ReplaceAll(text, "_", "%"))
}

// partitionOf returns a key's partition key. With an empty Partition, that is the prefix of its namespace's.
func partitionOf(key driver.Key) string { return escape(key.Namespace) + "." + escape(key.Partition) }

func idOf(key driver.Key) string {
	kind := strconv.Itoa(int(key.Kind))
	if id := kind + "-" + escape(key.ID); len(id) <= maxIDLength {
		return id
	}
	sum := sha256.Sum256([]byte(key.ID))
	return kind + "_" + hex.EncodeToString(sum[:])
}

// sortOf returns text that sorts as a kind and then an ID's bytes do, under any order of characters.
func sortOf(kind driver.Kind, id string) string {
	return hex.EncodeToString(append([]byte{byte(kind)}, id...))
}

// parseKey is the inverse of partitionOf and sortOf.
func parseKey(partition, sort string) (driver.Key, error) {
	escapedNamespace, escapedName, _ := strings.Cut(partition, ".")
	namespace, namespaceErr := unescape(escapedNamespace)
	name, nameErr := unescape(escapedName)
	id, idErr := hex.DecodeString(sort)
	if errors.Join(namespaceErr, nameErr, idErr) != nil || name == "" || len(id) < 2 {
		return driver.Key{}, errors.New("its pk or sort member is malformed")
	}
	return driver.Key{Namespace: namespace, Partition: name, Kind: driver.Kind(id[0]), ID: string(id[1:])}, nil
}
