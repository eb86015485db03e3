package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/versa-store/versa/internal/sqlpolicy"
)

var params = []string{"table", "tls", "ca_file", "cert_file", "key_file", "server_name", "socket", "prepare", "rls"}

func parseURL(u *url.URL, params map[string]string) (*gomysql.Config, error) {
	c := gomysql.NewConfig()
	c.User, c.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	c.Passwd, _ = u.User.Password()
	c.Net, c.Addr = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	c.ParseTime = true
	if socket := params["socket"]; socket != "" {
		c.Net, c.Addr = "unix", socket
	}
	if c.DBName == "" || strings.Contains(c.DBName, "/") || (u.Hostname() == "" && c.Net == "tcp") {
		return nil, errors.New("the URL needs a host and a database: write mysql://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	return c, setTLS(c, u.Hostname(), params)
}

func setTLS(c *gomysql.Config, host string, params map[string]string) (err error) {
	mode := cmp.Or(strings.ToLower(params["tls"]), defaultTLSMode(host, params))
	if mode != "true" && (params["ca_file"] != "" || params["server_name"] != "") {
		return errors.New("ca_file and server_name serve to verify the server, which takes tls=true")
	}
	switch mode {
	case "false":
		if params["cert_file"] != "" {
			return errors.New("cert_file cannot be used with tls=false")
		}
		return nil
	case "true":
		c.TLS = &tls.Config{ServerName: cmp.Or(params["server_name"], host, "localhost")}
		c.AllowCleartextPasswords = true // as the clouds' tokens need; only ever to a verified server
	case "skip-verify", "preferred":
		c.TLS = &tls.Config{ServerName: host, InsecureSkipVerify: true}
		c.AllowFallbackToPlaintext = mode == "preferred"
	default:
		return errors.New("the URL parameter tls must be true, false, skip-verify or preferred")
	}
	if c.TLS.RootCAs, err = loadAuthorities(params["ca_file"]); err != nil {
		return err
	}
	c.TLS.Certificates, err = loadCertificate(params["cert_file"], params["key_file"])
	return err
}

func defaultTLSMode(host string, params map[string]string) string {
	local := params["socket"] != "" || sqlpolicy.IsLocal(host)
	if local && params["ca_file"]+params["server_name"]+params["cert_file"]+params["key_file"] == "" {
		return "false"
	}
	return "true"
}

// loadAuthorities returns nil, which means the system's, for an empty path.
func loadAuthorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read ca_file: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
		return nil, fmt.Errorf("ca_file %q holds no PEM certificate", path)
	}
	return authorities, nil
}

func loadCertificate(certFile, keyFile string) ([]tls.Certificate, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(certFile, cmp.Or(keyFile, certFile))
	if err != nil {
		return nil, fmt.Errorf("read cert_file and key_file: %w", err)
	}
	return []tls.Certificate{certificate}, nil
}
