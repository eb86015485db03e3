package intx_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/postgres"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/internal/testenv"
)

const (
	insert           = "INSERT INTO {outbox} VALUES ({id})"
	mysqlDeadlock    = "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213"
	postgresDeadlock = "DO $$ BEGIN RAISE SQLSTATE '40P01'; END $$"
)

// statementsOf returns those that are for the site's server.
func statementsOf(s *site, onPostgres, onMySQL, onSQLite []string) []string {
	return map[testenv.Kind][]string{testenv.Postgres: onPostgres, testenv.MySQL: onMySQL, testenv.MariaDB: onMySQL, embedded: onSQLite}[s.kind]
}

// takesScripts returns a client that lets a string hold several statements.
func (s *site) takesScripts(t *testing.T) client {
	if s.kind == embedded {
		return s.open(t, s.url)
	}
	return s.borrow(t, s.url)
}

func TestSQLThatWouldEndTheTransactionIsRefused(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		c := s.takesScripts(t)
		endings := statementsOf(s,
			[]string{"END", "ABORT", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN", "PREPARE TRANSACTION 'x'", `SELECT '\'; COMMIT; --'`, "SELECT 1 AS a$b$; COMMIT"},
			[]string{"BEGIN", "START TRANSACTION", "COMMIT AND CHAIN", "CREATE TABLE {outbox} (id INT)", "ALTER TABLE {outbox} COMMENT 'x'",
				"TRUNCATE {outbox}", "LOCK TABLES {outbox} WRITE", "ANALYZE TABLE {outbox}", "SET autocommit = 1", "DO 1--1; COMMIT"},
			[]string{"END", "END TRANSACTION; BEGIN", `SELECT 1 AS [']; COMMIT; --'`})
		fault := statementsOf(s, []string{postgresDeadlock}, []string{mysqlDeadlock}, []string{"DELETE FROM missing"})[0]
		for _, ending := range append(endings, "COMMIT", "/* why */ -- not\n commit", "SELECT 1; COMMIT; BEGIN", "ROLLBACK; "+insert+"; COMMIT") {
			t.Run(ending, func(t *testing.T) {
				j := s.newJob()
				j.want(t, j.run(t.Context(), c, ending, fault), outcome{versa.ErrInvalid, 1, 0})
			})
		}
	}, testenv.Postgres, testenv.MySQL, testenv.MariaDB, embedded)
}

func TestSQLThatOnlyLooksLikeAnEndingRuns(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		statements := statementsOf(s,
			[]string{`SELECT E'\'; COMMIT', $a$ $$; COMMIT $a$ /* /* */ ; COMMIT */`, "DO $$ BEGIN PERFORM 1; END; $$",
				"CREATE FUNCTION pg_temp.f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END"},
			[]string{`SELECT 'it\'s; COMMIT' # ; COMMIT`, "CREATE TEMPORARY TABLE scratch (n INT)", "DROP TEMPORARY TABLE scratch",
				"SET @was = @@autocommit", "PREPARE s FROM 'DO 1'", "EXECUTE s", "EXECUTE s", "DROP PREPARE s"},
			[]string{"CREATE TEMP TRIGGER t AFTER DELETE ON {outbox} BEGIN SELECT 1; END"})
		j := s.newJob()
		err := j.run(t.Context(), s.takesScripts(t), append(statements, `SELECT '; COMMIT' AS "; COMMIT"`, "SAVEPOINT a", insert, "ROLLBACK TO a")...)
		j.want(t, err, outcome{nil, 1, 1})
	}, testenv.Postgres, testenv.MySQL, testenv.MariaDB, embedded)
}

// procedure returns the statement that calls a new one.
func (s *site) procedure(t *testing.T, body string) string {
	name := fmt.Sprint("{name}_", s.lastID.Add(1))
	s.exec(t, "CREATE PROCEDURE "+name+" (job INT) BEGIN "+strings.ReplaceAll(body, "{id}", "job")+"; END")
	t.Cleanup(func() { s.exec(t, "DROP PROCEDURE "+name) })
	return "CALL " + name + "({id})"
}

func TestWhatAProcedureCommittedIsNeitherRepeatedNorDenied(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		c, commits, idles := s.open(t, s.url), s.procedure(t, "COMMIT"), s.procedure(t, "DO 1")
		committed := outcome{versa.ErrOutcomeUnknown, 1, 1}
		for name, test := range map[string]struct {
			statements []string
			want       outcome
		}{
			"alone":                     {[]string{commits}, committed},
			"before a write":            {[]string{commits, insert}, committed},
			"before a deadlock":         {[]string{commits, mysqlDeadlock}, committed},
			"before a bad statement":    {[]string{commits, "DELETE FROM missing"}, committed},
			"before a refusal":          {[]string{commits, "COMMIT"}, committed},
			"and deadlocked":            {[]string{s.procedure(t, "START TRANSACTION; "+mysqlDeadlock)}, committed},
			"and chained":               {[]string{s.procedure(t, "COMMIT AND CHAIN"), insert}, committed},
			"after a savepoint":         {[]string{"SAVEPOINT a", idles, "ROLLBACK TO a", commits, mysqlDeadlock}, committed},
			"as a prepared statement":   {[]string{"PREPARE s FROM 'COMMIT'", "EXECUTE s", mysqlDeadlock}, committed},
			"in an executable comment":  {[]string{"/*!50000 COMMIT */", mysqlDeadlock}, committed},
			"after undoing a savepoint": {[]string{"SAVEPOINT a", s.procedure(t, "ROLLBACK TO a; COMMIT"), mysqlDeadlock}, committed},
			"nothing, but rolled back":  {[]string{s.procedure(t, "ROLLBACK")}, outcome{versa.ErrOutcomeUnknown, 1, 0}},
			"nothing, with autocommit":  {[]string{s.procedure(t, "ROLLBACK; SET autocommit = 1")}, outcome{versa.ErrOutcomeUnknown, 1, 0}},
			"nothing, and failed":       {[]string{idles, "DELETE FROM missing"}, outcome{versa.ErrOutcomeUnknown, 1, 0}},
			"nothing, and deadlocked":   {[]string{idles, mysqlDeadlock}, outcome{versa.ErrOutcomeUnknown, 1, 0}},
			"nothing":                   {[]string{idles, idles}, outcome{nil, 1, 1}},
		} {
			t.Run(name, func(t *testing.T) {
				j := s.newJob()
				j.want(t, j.run(t.Context(), c, test.statements...), test.want)
			})
		}
		t.Run("before the function's error", func(t *testing.T) {
			j, errMine := s.newJob(), errors.New("mine")
			err := j.runThen(t.Context(), c, func(exec func(string) error) error {
				return errors.Join(exec(j.expand(commits)), versa.ErrConflict, errMine, exec("SIGNAL SQLSTATE '45000'"))
			})
			j.want(t, err, committed)
			if _, signalled := errors.AsType[*gomysql.MySQLError](err); !signalled || !errors.Is(err, errMine) {
				t.Errorf("got %v, want the server's error and the function's within it", err)
			}
		})
		t.Run("before an error that names a key", func(t *testing.T) {
			j := s.newJob()
			err := j.runThen(t.Context(), c, func(exec func(string) error) error {
				_, missing := c.Get(t.Context(), versa.Key{Partition: "users", ID: "ada@example.com"})
				return errors.Join(exec(j.expand(commits)), missing)
			})
			if j.want(t, err, committed); strings.Contains(versa.Redact(err), "ada@") {
				t.Errorf("the key is left in %s", versa.Redact(err))
			}
		})
		t.Run("before the context's end", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			j := s.newJob()
			err := j.runThen(ctx, c, func(exec func(string) error) error { defer cancel(); return exec(j.expand(commits)) })
			if j.want(t, err, committed); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the context's error too", err)
			}
		})
		t.Run("before Close", func(t *testing.T) {
			c, j := s.open(t, s.url), s.newJob()
			j.want(t, j.runThen(t.Context(), c, func(exec func(string) error) error {
				return errors.Join(exec(j.expand(commits)), c.Close())
			}), committed)
		})
		for call, want := range map[string]outcome{commits: committed, idles: {versa.ErrOutcomeUnknown, 1, 0}} {
			t.Run("with its reply lost", func(t *testing.T) {
				p, j := s.proxy(t), s.newJob()
				p.SetRule(strikeOnce("CALL", proxy.LoseReply))
				j.want(t, j.run(t.Context(), s.open(t, p.URL()), call), want)
			})
		}
	}, testenv.MySQL, testenv.MariaDB)
}

func TestAProcedureThatCommitsOtherWorkRunsOnce(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		c := s.open(t, s.url)
		for _, undo := range []string{"ROLLBACK", "ROLLBACK AND CHAIN", "ROLLBACK; START TRANSACTION READ WRITE"} {
			call, j := s.procedure(t, undo+"; "+insert+"; COMMIT; "+mysqlDeadlock), s.newJob()
			err := j.run(t.Context(), c, call)
			if rows := j.rows(t); !errors.Is(err, versa.ErrOutcomeUnknown) || j.runs.Load() != 1 || rows != 1 {
				t.Errorf("%s: got %v after %d runs, with %d rows; want ErrOutcomeUnknown after one, with one", undo, err, j.runs.Load(), rows)
			}
		}
	}, testenv.MySQL, testenv.MariaDB)
}

func TestACompoundStatementRunsOnce(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		c := s.open(t, s.url)
		for _, compound := range []string{"EXECUTE IMMEDIATE 'COMMIT'", "IF 1 THEN COMMIT; END IF", "BEGIN NOT ATOMIC COMMIT; END"} {
			j := s.newJob()
			j.want(t, j.run(t.Context(), c, compound, mysqlDeadlock), outcome{versa.ErrOutcomeUnknown, 1, 1})
		}
	}, testenv.MariaDB)
}

func TestALostCommitIsSettledAfterAProcedure(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		idles := s.procedure(t, "DO 1")
		for action, want := range map[proxy.Action]outcome{proxy.LoseReply: {nil, 1, 1}, proxy.Cut: {versa.ErrOutcomeUnknown, 1, 0}} {
			p, j := s.proxy(t), s.newJob()
			p.SetRule(strikeOnce("COMMIT", action))
			j.want(t, j.run(t.Context(), s.open(t, p.URL()), idles), want)
		}
	}, testenv.MySQL, testenv.MariaDB)
}

// strikeOnce is a rule for the first request whose text starts with prefix.
func strikeOnce(prefix string, action proxy.Action) func(proxy.Request) proxy.Fault {
	var struck atomic.Bool
	return func(r proxy.Request) (f proxy.Fault) {
		if strings.HasPrefix(r.Text, prefix) && !struck.Swap(true) {
			f.Action = action
		}
		return f
	}
}

// rewriteTo is a pgx argument that replaces its statement.
type rewriteTo string

func (r rewriteTo) RewriteQuery(context.Context, *pgx.Conn, string, []any) (string, []any, error) {
	return string(r), nil, nil
}

func TestARewrittenStatementIsRefusedToo(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		c, j := s.open(t, s.url), s.newJob()
		err := c.Repository.(*postgres.Repository).InTx(t.Context(), postgres.Session{}, func(ctx context.Context, tx *postgres.Tx, _ versa.Repository) error {
			j.runs.Add(1)
			_, err := tx.Exec(ctx, j.expand("INSERT INTO {outbox} VALUES (@id)"), pgx.NamedArgs{"id": 1})
			ok(t, err)
			_ = tx.QueryRow(ctx, "SELECT 1", rewriteTo("COMMIT AND CHAIN")).Scan()
			return execPgx(ctx, tx, postgresDeadlock)
		})
		j.want(t, err, outcome{versa.ErrInvalid, 1, 0})
	}, testenv.Postgres)
}

func TestAnEndingPreparedUnderANameIsFoundOut(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		for ending, effects := range map[string]int{"COMMIT": 1, "COMMIT AND CHAIN": 1, "ROLLBACK AND CHAIN": 0} {
			c, j := s.borrowPgx(t, s.url, func(ctx context.Context, conn *pgx.Conn) error {
				_, err := conn.Prepare(ctx, "finish", ending)
				return err
			}), s.newJob()
			j.want(t, j.run(t.Context(), c, "finish"), outcome{versa.ErrOutcomeUnknown, 1, effects})
			if j = s.newJob(); effects == 1 {
				j.want(t, j.run(t.Context(), c, "finish", postgresDeadlock), outcome{versa.ErrOutcomeUnknown, 1, 1})
			}
		}
	}, testenv.Postgres)
}

func TestAStatementPreparedUnderANameIsReplayedOnlyIfItsReplyCame(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		prepare := func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Prepare(ctx, "finish", "COMMIT AND CHAIN")
			if err == nil {
				_, err = conn.Prepare(ctx, "idle", "SELECT 1")
			}
			return err
		}
		p, j := s.proxy(t), s.newJob()
		c := s.borrowPgx(t, p.URL(), prepare)
		j.want(t, j.runThen(t.Context(), c, func(exec func(string) error) error {
			p.SetRule(strikeOnce("", proxy.LoseReply))
			defer p.SetRule(nil)
			if j.runs.Load() > 1 {
				return nil
			}
			return exec("finish")
		}), outcome{versa.ErrOutcomeUnknown, 1, 1})

		j = s.newJob()
		j.want(t, j.runThen(t.Context(), c, func(exec func(string) error) error {
			if j.runs.Load() > 1 {
				return nil
			}
			return errors.Join(exec("idle"), exec(postgresDeadlock))
		}), outcome{nil, 2, 1})
	}, testenv.Postgres)
}
