package sqlite

import (
	"context"
	"database/sql"
	"errors"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
	"github.com/versa-store/versa/retry"
)

// The table has rowids, which keep large values out of the key's index. The
// value comes last, so that reading another column never passes through it.
const schema = `CREATE TABLE IF NOT EXISTS {table} (
  namespace     BLOB    NOT NULL,
  "partition"   BLOB    NOT NULL,
  kind          INTEGER NOT NULL,
  id            BLOB    NOT NULL,
  format        INTEGER NOT NULL,
  version       BLOB    NOT NULL,
  irregular     INTEGER NOT NULL,
  updated_at    INTEGER NOT NULL,
  expires_at    INTEGER NOT NULL,
  purge_at      INTEGER NOT NULL,
  trail_origin  BLOB    NOT NULL,
  trail_old     BLOB    NOT NULL,
  trail_current BLOB    NOT NULL,
  value         TEXT,
  PRIMARY KEY (namespace, "partition", kind, id)
);
CREATE INDEX IF NOT EXISTS "{name}.purge_at" ON {table} (purge_at) WHERE purge_at > 0;`

func (s *store) Definition() (string, string) {
	return s.table.DDL(schema), "The process must be able to read and write the file, and to create files in its folder."
}

// CreateTable takes the lock for writing only if something is missing.
func (s *store) CreateTable(ctx context.Context) error {
	err := s.use(ctx, s.readers, func(ctx context.Context, conn *sql.Conn) error {
		if err := s.prepareFile(ctx, conn); err != nil {
			return err
		}
		return s.table.Probe(ctx, conn)
	})
	if !errors.Is(err, driver.ErrNoTable) {
		return err
	}
	return s.define(ctx, s.table.DDL(schema))
}

func (s *store) prepareFile(ctx context.Context, conn *sql.Conn) error {
	var encoding string
	if err := conn.QueryRowContext(ctx, "PRAGMA encoding").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF-8" {
		return retry.Mark(errors.New("the database is in "+encoding+", and Versa needs one in UTF-8"), retry.Permanent)
	}
	if s.borrowed() {
		return s.checkOneDatabase(ctx, conn)
	}
	if err := sqlstore.Exec(ctx, conn, "PRAGMA journal_mode = WAL"); codeOf(err) != sqlite3.SQLITE_READONLY {
		return err
	}
	return nil // a read-only file keeps its journal mode, and can still be read
}

func (s *store) checkOneDatabase(ctx context.Context, conn *sql.Conn) error {
	fileless, err := hasNoFile(ctx, conn)
	if fileless && s.writer.Stats().MaxOpenConnections != 1 {
		return retry.Mark(errors.New("each connection to a database in memory has its own: call SetMaxOpenConns(1) on the pool"), retry.Permanent)
	}
	return err
}

func hasNoFile(ctx context.Context, conn *sql.Conn) (fileless bool, err error) {
	err = conn.QueryRowContext(ctx, "SELECT file = '' FROM pragma_database_list WHERE name = 'main'").Scan(&fileless)
	return fileless, err
}

// DropTable refuses a table that lacks Versa's columns.
func (s *store) DropTable(ctx context.Context) error {
	err := s.use(ctx, s.readers, func(ctx context.Context, conn *sql.Conn) error { return s.table.Probe(ctx, conn) })
	if err != nil && !errors.Is(err, driver.ErrNoTable) {
		return err
	}
	return s.define(ctx, "DROP TABLE IF EXISTS "+s.table.Quoted)
}

func (s *store) define(ctx context.Context, statements string) error {
	return s.use(ctx, s.writer, inTransaction(beginWrite, func(ctx context.Context, conn *sql.Conn) error {
		return sqlstore.Exec(ctx, conn, statements)
	}))
}
