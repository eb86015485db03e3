package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlstore"
)

// variables returns the session's values of those of names that the server has.
func variables(ctx context.Context, q sqlstore.Querier, names ...string) (map[string]string, error) {
	values := map[string]string{}
	var name, value string
	query := "SHOW VARIABLES WHERE Variable_name IN ('" + strings.Join(names, "', '") + "')"
	err := sqlstore.Each(ctx, q, query, nil, []any{&name, &value}, func() { values[name] = value })
	return values, err
}

func (s *store) Examine(ctx context.Context) ([]driver.Finding, error) {
	var settings map[string]string
	err := s.use(ctx, func(ctx context.Context, conn *connection) (err error) {
		settings, err = variables(ctx, conn, "version", "read_only", "innodb_read_only", "innodb_flush_log_at_trx_commit", "log_bin",
			"binlog_format", "wait_timeout", "max_connections", "max_allowed_packet")
		return err
	})
	if err != nil {
		return nil, err
	}
	return append(s.examineSettings(settings), s.examineTable(ctx)...), nil
}

func (s *store) examineSettings(settings map[string]string) []driver.Finding {
	numeric := func(name string) int { n, _ := strconv.Atoi(settings[name]); return n }
	finding := func(check, name string, well bool, remedy string) driver.Finding {
		return sqlstore.Finding(check, name+" is "+settings[name], well, remedy)
	}
	return []driver.Finding{
		finding("server", "version", true, ""),
		sqlstore.Finding("writable", "read_only is "+settings["read_only"]+", and innodb_read_only is "+settings["innodb_read_only"],
			settings["read_only"] == "OFF" && settings["innodb_read_only"] != "ON", "point the URL at the primary"),
		finding("durability", "innodb_flush_log_at_trx_commit", numeric("innodb_flush_log_at_trx_commit")%2 == 1,
			"set it to 1, or a crash can lose writes that had succeeded"),
		finding("binary log", "binlog_format", settings["log_bin"] != "ON" || settings["binlog_format"] != "STATEMENT", "set it to ROW"),
		finding("idle timeout", "wait_timeout", s.pool.borrowed() || float64(numeric("wait_timeout")) > s.pool.policy.IdleTimeout.Seconds(),
			fmt.Sprintf("raise it, or set pool_idle_timeout (%v) below it, to spare reconnections", s.pool.policy.IdleTimeout)),
		finding("connections", "max_connections", s.pool.policy.MaxOpen <= numeric("max_connections"),
			fmt.Sprintf("raise it, or lower pool_max_open (%d)", s.pool.policy.MaxOpen)),
		finding("packet size", "max_allowed_packet", numeric("max_allowed_packet") >= 16<<20, "raise it to 16 MiB, or large writes may fail"),
	}
}

func (s *store) examineTable(ctx context.Context) []driver.Finding {
	if err := s.autocommit(ctx, s.table.Probe); err != nil {
		return []driver.Finding{sqlstore.Finding("schema", "the table cannot be read", false, err.Error())}
	}
	return []driver.Finding{s.examineSchema(ctx), s.examinePermissions(ctx)}
}

func (s *store) examineSchema(ctx context.Context) driver.Finding {
	var definition string
	err := s.autocommit(ctx, func(ctx context.Context, q sqlstore.Querier) error {
		return sqlstore.Each(ctx, q, "SHOW CREATE TABLE "+s.table.Quoted, nil, []any{new(string), &definition}, func() {})
	})
	if err != nil {
		return sqlstore.Finding("schema", "the table's definition cannot be read", false, err.Error())
	}
	definition = strings.NewReplacer("`", "", `"`, "").Replace(definition)
	if !strings.Contains(definition, "ENGINE=") {
		definition += " ENGINE=InnoDB" // sql_mode=ANSI hides the engine, which is then taken on trust
	}
	for _, part := range []string{"ENGINE=InnoDB", "PRIMARY KEY (namespace,partition,kind,id)", "(purge_at)",
		"namespace varbinary(63)", "partition varbinary(320)", " id varbinary(320)", "version varbinary(64)", "value longblob"} {
		if !strings.Contains(definition, part) {
			return sqlstore.Finding("schema", "the table lacks "+strings.TrimSpace(part), false, "alter it to match the schema in docs/mysql.md")
		}
	}
	return sqlstore.Finding("schema", "the table has its columns and indexes", true, "")
}

func (s *store) examinePermissions(ctx context.Context) driver.Finding {
	table := s.table.Quoted
	err := s.autocommit(ctx, func(ctx context.Context, q sqlstore.Querier) error {
		return sqlstore.Exec(ctx, q,
			"EXPLAIN INSERT INTO "+table+" SELECT * FROM "+table+" WHERE FALSE",
			"EXPLAIN UPDATE "+table+" SET format = format WHERE FALSE",
			"EXPLAIN DELETE FROM "+table+" WHERE FALSE")
	})
	if err != nil {
		return sqlstore.Finding("permissions", "the table cannot be written", false, err.Error())
	}
	return sqlstore.Finding("permissions", "the user may read and write the table", true, "")
}
