package sqlite

import (
	"errors"
	"fmt"
	"strings"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlpolicy"
	"github.com/versa-store/versa/retry"
)

// codeOf returns SQLite's primary result code, or zero for an error that is not SQLite's.
func codeOf(err error) int {
	if e, ok := errors.AsType[*modernc.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// says tells apart the failures that share the code SQLITE_ERROR.
func says(err error, text string) bool {
	return codeOf(err) == sqlite3.SQLITE_ERROR && strings.Contains(err.Error(), text)
}

func isBusy(err error) bool {
	code := codeOf(err)
	return code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_LOCKED || code == sqlite3.SQLITE_PROTOCOL
}

// classify marks an error of one of Versa's statements. One that does not show whether
// a commit happened, such as a failed sync, is left as it is.
func (s *store) classify(err error) error {
	if err == nil || retry.ClassOf(err) == retry.Permanent {
		return err
	}
	switch code := codeOf(err); {
	case isBusy(err):
		return retry.Mark(fmt.Errorf("another connection keeps the file locked: %w", err), retry.NotApplied)
	case says(err, "no such table"):
		return s.permanent("%w: opening the repository again creates it", fmt.Errorf("%w: %w", driver.ErrNoTable, err))
	case says(err, "no such column"), says(err, "has no column"):
		return sqlpolicy.WrongTable(s.table.Name, err)
	case code == sqlite3.SQLITE_READONLY, code == sqlite3.SQLITE_CANTOPEN, code == sqlite3.SQLITE_PERM:
		return s.permanent("%w: the file and its folder must both be writable", fmt.Errorf("%w: %w", driver.ErrDenied, err))
	case code == sqlite3.SQLITE_NOTADB, code == sqlite3.SQLITE_CORRUPT:
		return s.permanent("%w: name another file, or restore this one from a backup", err)
	case code == sqlite3.SQLITE_FULL:
		return s.permanent("%w: free some space", err)
	case code == sqlite3.SQLITE_ERROR, code == sqlite3.SQLITE_CONSTRAINT, code == sqlite3.SQLITE_TOOBIG, code == sqlite3.SQLITE_MISMATCH:
		return retry.Mark(err, retry.Permanent)
	}
	return err
}

// permanent returns a permanent error, which names the file unless the pool is the caller's.
func (s *store) permanent(format string, cause error) error {
	if !s.borrowed() {
		cause = fmt.Errorf("%s: %w", s.path, cause)
	}
	return retry.Mark(fmt.Errorf(format, cause), retry.Permanent)
}
