package mysql

import (
	"context"

	"github.com/versa-store/versa/internal/sqlstore"
)

// Every column that holds bytes is binary, so that no collation or character set touches it.
const schema = `CREATE TABLE IF NOT EXISTS {table} (
  namespace     VARBINARY(63)  NOT NULL,
  "partition"   VARBINARY(320) NOT NULL,
  kind          TINYINT        NOT NULL,
  id            VARBINARY(320) NOT NULL,
  format        SMALLINT       NOT NULL,
  version       VARBINARY(64)  NOT NULL,
  irregular     TINYINT        NOT NULL,
  updated_at    BIGINT         NOT NULL,
  expires_at    BIGINT         NOT NULL,
  purge_at      BIGINT         NOT NULL,
  trail_origin  VARBINARY(8)   NOT NULL,
  trail_old     VARBINARY(512) NOT NULL,
  trail_current VARBINARY(512) NOT NULL,
  value         LONGBLOB,
  PRIMARY KEY (namespace, "partition", kind, id),
  KEY purge_at (purge_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`

func (s *store) Definition() (string, string) {
	return s.table.DDL(schema) + ";", "GRANT SELECT, INSERT, UPDATE, DELETE ON " + s.table.Quoted + " TO the_user;"
}

// CreateTable first looks for the table, since even IF NOT EXISTS needs the right to create.
func (s *store) CreateTable(ctx context.Context) error {
	if err := s.autocommit(ctx, s.table.Probe); !is(err, codeNoTable) {
		return err
	}
	return s.define(ctx, s.table.DDL(schema))
}

// DropTable refuses a table that lacks Versa's columns.
func (s *store) DropTable(ctx context.Context) error {
	if err := s.autocommit(ctx, s.table.Probe); err != nil && !is(err, codeNoTable) {
		return err
	}
	return s.define(ctx, "DROP TABLE IF EXISTS "+s.table.Quoted)
}

// define runs DDL, which always commits.
func (s *store) define(ctx context.Context, statement string) error {
	return s.use(ctx, func(ctx context.Context, conn *connection) error { return sqlstore.Exec(ctx, conn, statement) })
}
