package sqlite

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/versa-store/versa/internal/sqlitepath"
)

// pathOf returns the absolute path of a file that SQLite can open or create. It names
// the causes that SQLite would report only as "unable to open database file".
func pathOf(u *url.URL) (string, error) {
	path, err := sqlitepath.Of(u)
	if err != nil {
		return "", err
	}
	if file, err := os.Stat(path); err == nil && file.IsDir() {
		return "", fmt.Errorf("%q is a folder; name a file in it", path)
	}
	if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("the folder %q does not exist; create it first", filepath.Dir(path))
	}
	return path, nil
}
