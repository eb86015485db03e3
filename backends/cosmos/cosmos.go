// Package cosmos keeps a repository in a container of Azure Cosmos DB for NoSQL.
// Importing it registers URLs of this form:
//
//	cosmos://ACCOUNT.documents.azure.com/DATABASE/CONTAINER
//
// Besides the parameters that every backend takes, it has three:
//
//	regions=West Europe,North Europe   where Eventual reads go, best first
//	ca_file=emulator.pem               more certificates to trust
//	tls=false                          plain HTTP, for an emulator
//
// # Credentials
//
// The account key is the URL's password (cosmos://:KEY@HOST/..., percent-encoded),
// or else $AZURE_COSMOS_KEY. With neither, the backend signs in to Entra ID with
// azidentity's DefaultAzureCredential. Only a key can create a container.
//
// # Consistency
//
// On an account at Strong or Bounded Staleness, every read is the latest. On a
// weaker one, such as the default Session, a read may miss another repository's
// latest write. Even there a repository sees its own writes, and no update is lost.
//
// Writes go to one region, also on an account where all regions take them,
// because versions are not compared across regions.
//
// docs/cosmos.md gives the stored format, the permissions, and each call's requests.
package cosmos

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/httppool"
)

func init() {
	driver.Register("cosmos", driver.Backend{Params: []string{"tls", "ca_file", "regions"}, Open: open})
}

// A Config names a container.
type Config struct {
	Database, Container string
}

// New returns a repository over the caller's own client, which Close leaves as it is.
//
// The client's PreferredRegions apply to every read. On an account where several
// regions take writes, give it none.
func New(ctx context.Context, client *azcosmos.Client, config Config, opts ...versa.Option) (versa.Repository, error) {
	s, err := newStore(client, config, nil)
	if err != nil {
		return nil, &versa.Error{Op: versa.OpOpen, Index: -1, Kind: versa.ErrInvalid, Err: err}
	}
	return versa.New(ctx, s, opts...)
}

// validate refuses what Cosmos does, and what the SDK would paste unescaped into a path or into JSON.
func (c Config) validate() error {
	for _, name := range []string{c.Database, c.Container} {
		if name == "" || len(name) > 255 || !utf8.ValidString(name) || strings.TrimRight(name, ". ") != name ||
			strings.ContainsAny(name, `/\?#%"`) || strings.ContainsFunc(name, unicode.IsControl) {
			return errors.New(`the database and the container each need a name of 1 to 255 bytes of UTF-8, without / \ ? # % " or a final dot or space`)
		}
	}
	return nil
}

func open(_ context.Context, config driver.Config) (driver.Store, error) {
	return openWith(config, func() (azcore.TokenCredential, error) { return azidentity.NewDefaultAzureCredential(nil) })
}

// openWith calls entra only if there is no key.
func openWith(config driver.Config, entra func() (azcore.TokenCredential, error)) (driver.Store, error) {
	database, container, _ := strings.Cut(strings.Trim(config.URL.Path, "/"), "/")
	if config.URL.Hostname() == "" || container == "" {
		return nil, errors.New("the URL lacks a host, a database or a container; write cosmos://ACCOUNT.documents.azure.com/DATABASE/CONTAINER")
	}
	endpoint, err := endpointOf(config)
	if err != nil {
		return nil, err
	}
	connect, err := connectorFor(endpoint, config.URL.User, entra)
	if err != nil {
		return nil, err
	}
	pool, err := httppool.New(config.Pool, config.Params["ca_file"])
	if err != nil {
		return nil, err
	}
	own := &ownTransport{pool: pool, connect: connect}
	own.router = router{preferred: regionNames(config.Params["regions"]), readAccount: own.readAccount}
	client, err := own.newClient(own.forward)
	if err != nil {
		return nil, err
	}
	s, err := newStore(client, Config{database, container}, own)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func endpointOf(config driver.Config) (*url.URL, error) {
	secure, err := strconv.ParseBool(cmp.Or(config.Params["tls"], "true"))
	switch {
	case err != nil:
		return nil, errors.New("the URL parameter tls must be true or false")
	case secure:
		return &url.URL{Scheme: "https", Host: config.URL.Host}, nil
	case config.Params["ca_file"] != "":
		return nil, errors.New("ca_file means nothing with tls=false; leave one of them out")
	}
	return &url.URL{Scheme: "http", Host: config.URL.Host}, nil
}
