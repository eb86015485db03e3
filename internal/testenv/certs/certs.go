// Package certs makes the certificates that tests of TLS need.
package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// nobody is the user that SQL servers run as when the tests run as root.
const nobody = 65534

// A Pair is a certificate and its key, as the paths of PEM files that a test server can read.
type Pair struct{ Cert, Key string }

// An Authority signs certificates. Its Cert is the file to trust.
type Authority struct {
	Pair
	t           testing.TB
	dir         string
	certificate *x509.Certificate
	key         crypto.Signer
}

// New returns an authority that no system trusts. Its files last as long as the test.
func New(t testing.TB) *Authority {
	dir, err := os.MkdirTemp("", "versa-certs-") // nobody cannot enter t.TempDir
	a := &Authority{t: t, dir: dir}
	a.check(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	a.check(os.Chmod(dir, 0o755))
	template := validFor(time.Hour, "authority "+rand.Text())
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	a.Pair, a.certificate, a.key = a.issue(template)
	return a
}

// Server returns a server's certificate for host names and IP addresses.
func (a *Authority) Server(hosts ...string) Pair {
	template := validFor(time.Hour, hosts[0])
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, _, _ := a.issue(template)
	if os.Geteuid() == 0 {
		a.check(os.Chown(pair.Key, nobody, nobody)) // PostgreSQL wants to own its key
	}
	return pair
}

// Client returns a user's certificate that expires after life, which may be negative.
func (a *Authority) Client(user string, life time.Duration) Pair {
	pair, _, _ := a.issue(validFor(life, user))
	return pair
}

func validFor(life time.Duration, name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().AddDate(0, 0, -7), NotAfter: time.Now().Add(life)}
}

// issue signs a certificate, with its own key if the authority has none yet.
func (a *Authority) issue(template *x509.Certificate) (Pair, *x509.Certificate, crypto.Signer) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	parent, signer := a.certificate, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	a.check(err)
	certificate, err := x509.ParseCertificate(der)
	a.check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	a.check(err)
	return Pair{Cert: a.write("CERTIFICATE", der, 0o644), Key: a.write("PRIVATE KEY", keyDER, 0o600)}, certificate, key
}

func (a *Authority) write(kind string, der []byte, mode os.FileMode) string {
	path := filepath.Join(a.dir, rand.Text()+".pem")
	a.check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), mode))
	return path
}

func (a *Authority) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
