package sqlpolicy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"strings"
)

// IsLocal reports whether a host is on this machine: a loopback address,
// "localhost", or the path of a socket. Any other is verified by default.
func IsLocal(host string) bool {
	return strings.HasPrefix(host, "/") || strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// IsTLSRefusal reports whether one side of a TLS handshake refused the other.
// Unlike a broken connection, that will happen again on every attempt.
func IsTLSRefusal(err error) bool {
	return IsUntrusted(err) || has[tls.RecordHeaderError](err) || slices.ContainsFunc(refusals, func(text string) bool {
		return err != nil && strings.Contains(err.Error(), text)
	})
}

// IsUntrusted reports whether the server's certificate failed its verification.
func IsUntrusted(err error) bool {
	return has[*tls.CertificateVerificationError](err) ||
		has[x509.UnknownAuthorityError](err) || has[x509.CertificateInvalidError](err) || has[x509.HostnameError](err)
}

// refusals are the alerts of RFC 8446 that blame a certificate or the choice of
// protocol, in the words of crypto/tls, which does not export their type.
var refusals = []string{
	"tls: bad certificate", "tls: unsupported certificate", "tls: revoked certificate", "tls: expired certificate",
	"tls: unknown certificate", "tls: certificate required", "tls: access denied", "tls: error decrypting message",
	"tls: handshake failure", "tls: protocol version not supported", "tls: insufficient security level",
	"tls: unrecognized name", "tls: no application protocol", "tls: server selected unsupported protocol version",
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
