package postgres

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgservicefile"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/internal/sqlpolicy"
)

// choosesSSLMode reports whether the user has set sslmode in any of the places
// where libpq looks. pgx does not tell that from its default, "prefer".
func choosesSSLMode(params map[string]string) bool {
	if params["sslmode"] != "" || os.Getenv("PGSSLMODE") != "" {
		return true
	}
	name := cmp.Or(params["service"], os.Getenv("PGSERVICE"))
	if name == "" {
		return false
	}
	home, _ := os.UserHomeDir()
	services, err := pgservicefile.ReadServicefile(cmp.Or(params["servicefile"], os.Getenv("PGSERVICEFILE"), filepath.Join(home, ".pg_service.conf")))
	if err != nil {
		return false
	}
	service, err := services.GetService(name)
	return err == nil && service.Settings["sslmode"] != ""
}

// endpoints returns every host that pgx may try, each with or without TLS.
func endpoints(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

func hasRemoteHost(config *pgconn.Config) bool {
	return slices.ContainsFunc(endpoints(config), func(e *pgconn.FallbackConfig) bool { return !sqlpolicy.IsLocal(e.Host) })
}

// tlsRemedy returns what to do about a failure to connect that no retry can cure,
// or "" for any other. pgx joins the failures of all endpoints, so where it went
// on without TLS, it is that attempt's failure that counts.
func tlsRemedy(err error) string {
	failed, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok || slices.ContainsFunc(endpoints(failed.Config), func(e *pgconn.FallbackConfig) bool { return e.TLSConfig == nil }) {
		return ""
	}
	switch {
	case sqlpolicy.IsUntrusted(err):
		return "the server's certificate is not trusted: connect by a host name that it holds, and add its authority to the URL " +
			"with sslrootcert=PATH, or encrypt without verifying with sslmode=require"
	case sqlpolicy.IsTLSRefusal(err):
		return "the TLS handshake was refused: check the URL's sslcert and sslkey, and the server's TLS settings"
	case strings.Contains(err.Error(), "server refused TLS connection"):
		return "the server has no TLS: turn it on there, or on a network that you trust add sslmode=disable to the URL"
	}
	return ""
}
