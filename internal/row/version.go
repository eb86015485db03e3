package row

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
)

// A stamp is what a version holds.
type stamp struct {
	id        writeID
	position  position
	expiresAt driver.Micros
}

// A version is base64url of id(8) generation(4) length(1) since(4) [expiresAt(8)] CRC-32(4).
const (
	stampSize    = 17
	expirySize   = 8
	maxStampSize = stampSize + expirySize + crc32.Size
)

var versionEncoding = base64.RawURLEncoding.Strict()

func (s stamp) version() string {
	b := append(make([]byte, 0, maxStampSize), s.id[:]...)
	b = binary.BigEndian.AppendUint32(b, s.position.generation)
	b = append(b, s.position.length)
	b = binary.BigEndian.AppendUint32(b, s.position.since)
	if s.expiresAt != 0 {
		b = binary.BigEndian.AppendUint64(b, uint64(s.expiresAt))
	}
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return versionEncoding.EncodeToString(b)
}

// UnusedVersion returns a valid version that no row has, or ever will.
func UnusedVersion() string { return stamp{id: newWriteID()}.version() }

// ExpiryOf returns when the record with a version expires, or ErrInvalid if that is no version.
func ExpiryOf(version string) (driver.Micros, error) {
	s, err := parseVersion(version)
	return s.expiresAt, err
}

func parseVersion(version string) (stamp, error) {
	if version == "" {
		return stamp{}, errs.Invalidf("the version is empty; pass the one that a read or a write returned")
	}
	b, ok := decodeVersion(make([]byte, 0, maxStampSize), version)
	if !ok {
		return stamp{}, errs.Invalidf("the version is mangled; pass it exactly as a read or a write returned it")
	}
	s := stamp{id: writeID(b), position: position{
		generation: binary.BigEndian.Uint32(b[8:]),
		length:     b[12],
		since:      binary.BigEndian.Uint32(b[13:]),
	}}
	if len(b) > stampSize {
		s.expiresAt = driver.Micros(binary.BigEndian.Uint64(b[stampSize:]))
	}
	return s, nil
}

// decodeVersion decodes into buffer, verifies the checksum, and strips it.
func decodeVersion(buffer []byte, version string) ([]byte, bool) {
	if len(version) > versionEncoding.EncodedLen(maxStampSize) {
		return nil, false
	}
	b, err := versionEncoding.AppendDecode(buffer, []byte(version))
	n := len(b) - crc32.Size
	// The decoder skips line breaks, so only the length shows them.
	if err != nil || len(version) != versionEncoding.EncodedLen(len(b)) || (n != stampSize && n != stampSize+expirySize) {
		return nil, false
	}
	return b[:n], binary.BigEndian.Uint32(b[n:]) == crc32.ChecksumIEEE(b[:n])
}
