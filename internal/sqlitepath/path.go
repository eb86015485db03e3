// Package sqlitepath says which file an sqlite: URL names.
package sqlitepath

import (
	"errors"
	"net/url"
	"path/filepath"
	"strings"
)

// Of returns an absolute path, which a later change of directory cannot move.
// Neither the file nor its folder need exist.
func Of(u *url.URL) (string, error) {
	path, err := url.PathUnescape(u.Opaque)
	if u.Opaque == "" {
		path = u.Path
	}
	switch {
	case err != nil || strings.ContainsRune(path, 0):
		return "", errors.New("the path is malformed; write any % in it as %25")
	case u.Host != "" || u.User != nil || path == "":
		return "", errors.New("write sqlite:data.db for a relative path, or sqlite:/folder/data.db for an absolute one")
	case path == ":memory:":
		return "", errors.New(`use "memory:" for a repository in memory`)
	}
	if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" {
		path = rest // sqlite:///C:/data.db
	}
	return filepath.Abs(path)
}
