package intx_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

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
			"nothing, after a rollback": {[]string{s.procedure(t, "ROLLBACK; "+insert+"; COMMIT; "+mysqlDeadlock)}, outcome{errOther, 1, 0}},
			"nothing, but rolled back":  {[]string{s.procedure(t, "ROLLBACK")}, outcome{versa.ErrOutcomeUnknown, 1, 0}},
			"nothing, and failed":       {[]string{idles, "DELETE FROM missing"}, outcome{errOther, 1, 0}},
			"nothing":                   {[]string{idles, idles}, outcome{nil, 1, 1}},
		} {
			t.Run(name, func(t *testing.T) {
				j := s.newJob()
				j.want(t, j.run(t.Context(), c, test.statements...), test.want)
			})
		}
		t.Run("before the function's error", func(t *testing.T) {
			j := s.newJob()
			j.want(t, j.runThen(t.Context(), c, func(exec func(string) error) error {
				return errors.Join(exec(j.expand(commits)), versa.ErrConflict)
			}), committed)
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
		for call, want := range map[string]outcome{commits: committed, idles: {nil, 2, 1}} {
			t.Run("with its reply lost", func(t *testing.T) {
				p, j := s.proxy(t), s.newJob()
				var struck atomic.Bool
				p.SetRule(func(r proxy.Request) (f proxy.Fault) {
					if strings.HasPrefix(r.Text, "CALL") && !struck.Swap(true) {
						f.Action = proxy.LoseReply
					}
					return f
				})
				j.want(t, j.run(t.Context(), s.open(t, p.URL()), call), want)
			})
		}
	}, testenv.MySQL, testenv.MariaDB)
}

func TestADeadlockInAProcedureIsReplayed(t *testing.T) {
	on(t, func(t *testing.T, s *site) {
		s.exec(t, "CREATE TABLE {name}_locks (id INT PRIMARY KEY, n INT)", "INSERT INTO {name}_locks VALUES (0, 0), (1, 0)")
		t.Cleanup(func() { s.exec(t, "DROP TABLE {name}_locks") })
		call := s.expand(s.procedure(t, "UPDATE {name}_locks SET n = n + 1 WHERE id = {id}"))
		lock := func(row int) string { return strings.Replace(call, "{id}", fmt.Sprint(row), 1) }
		jobs, errs := []*job{s.newJob(), s.newJob()}, make([]error, 2)
		var holding, running sync.WaitGroup
		holding.Add(2)
		for i, j := range jobs {
			c, meet := s.open(t, s.url), sync.OnceFunc(func() { holding.Done(); holding.Wait() })
			running.Go(func() {
				errs[i] = j.runThen(t.Context(), c, func(exec func(string) error) error {
					err := exec(lock(i))
					meet()
					return errors.Join(err, exec(lock(1-i)))
				})
			})
		}
		running.Wait()
		first := int(jobs[0].runs.Load()) // the server picks the victim
		jobs[0].want(t, errs[0], outcome{nil, first, 1})
		jobs[1].want(t, errs[1], outcome{nil, 3 - first, 1})
	}, testenv.MySQL, testenv.MariaDB)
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
