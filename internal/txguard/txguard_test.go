package txguard

import (
	"errors"
	"strings"
	"testing"

	"github.com/versa-store/versa"
)

// verdicts returns a letter each for PostgreSQL, MySQL and SQLite: Refused, Opaque, or a dot.
func verdicts(sql string) (letters string) {
	postgresOpaque, postgresErr := Postgres(sql, true)
	mysqlOpaque, mysqlErr := MySQL(sql)
	opaque := []bool{postgresOpaque, mysqlOpaque, false}
	for i, err := range []error{postgresErr, mysqlErr, SQLite(sql)} {
		switch {
		case errors.Is(err, versa.ErrInvalid):
			letters += "R"
		case opaque[i]:
			letters += "O"
		default:
			letters += "."
		}
	}
	return letters
}

var examples = map[string]string{
	"":                                      "...",
	" ;; -- nothing":                        "...",
	"\ufeff\r\ncommit;":                     "RRR",
	"/**/ROLLBACK/**/":                      "RRR",
	"rollback /* ; */ to x":                 "...",
	"committed":                             "OO.",
	"do-commit":                             "O..",
	"finish the order":                      "OO.",
	"EXECUTE finish":                        "OO.",
	"END":                                   "ROR",
	"BEGIN":                                 "OR.",
	"BEGIN NOT ATOMIC DO 1":                 ".O.",
	"CALL p()":                              ".O.",
	"CALL p(); COMMIT":                      "RRR",
	"(SELECT 1)":                            "...",
	"DROP TABLE t":                          ".R.",
	"DROP TEMPORARY TABLE t":                "...",
	"SET @a = 1":                            "...",
	"SET @a = 1, @@`autocommit` = 1":        ".R.",
	"SET LOCAL autocommit := 1":             ".R.",
	"SET @@SESSION.autocommit=1":            ".R.",
	"SET @autocommit = @@autocommit":        "...",
	"SET @role = 'role', @password = 1":     "...",
	"SET PASSWORD = 'x'":                    ".O.",
	"SET /*! DEFAULT */ ROLE ALL TO a":      ".O.",
	"ANALYZE LOCAL TABLE t":                 ".R.",
	"GET DIAGNOSTICS @n = ROW_COUNT":        "O..",
	"CALL p(row_count())":                   ".O.",
	"SELECT ROW_COUNT()":                    "...",
	"SELECT E'a'\n'b\\'; COMMIT'":           ".OR",
	"SELECT E'a' -- b\n '\\''; COMMIT; --'": "RO.",
	"SET STATEMENT a = 1 FOR COMMIT":        ".O.",
	"/*!COMMIT*/":                           ".O.",
	"SELECT /*! 1; COMMIT */":               ".R.",
	"SELECT 'a''; COMMIT'":                  "...",
	"SELECT 'open; COMMIT":                  "...",
	`SELECT '\'; COMMIT; -- '`:              "ROR",
	`SELECT "\"; COMMIT; -- "`:              "ROR",
	`SELECT E'a''\'; COMMIT; -- '`:          ".OR",
	`SELECT 'a\n'; COMMIT`:                  "RRR",
	"SELECT $é$; COMMIT $é$":                ".RR",
	"SELECT $1, a$b$; COMMIT -- $b$":        "RRR",
	"SELECT `; COMMIT `":                    "R..",
	"SELECT a[1; COMMIT ]":                  "RR.",
	"SELECT 1 # 2; COMMIT":                  "R.R",
	"SELECT 1--1; COMMIT":                   ".R.",
	"SELECT 1 -- \r; COMMIT":                "R..",
	"SELECT /* /* */ ; COMMIT */":           ".RR",
	"CREATE f BEGIN ATOMIC a; END":          ".RR",
	"CREATE f BEGIN ATOMIC a; END; END":     "RRR",
	"CREATE f BEGIN ATOMIC END; END":        "RRR",
	"CREATE TRIGGER t BEGIN a; END":         "RR.",
	"CREATE TRIGGER t BEGIN a; END; END":    "RRR",
}

func TestVerdicts(t *testing.T) {
	for sql, want := range examples {
		if got := verdicts(sql); got != want {
			t.Errorf("%q: got %s, want %s", sql, got, want)
		}
	}
}

func TestPostgresWithoutStandardStrings(t *testing.T) {
	const sql = `SELECT '\''; COMMIT`
	_, standard := Postgres(sql, true)
	if _, escaping := Postgres(sql, false); standard != nil || escaping == nil {
		t.Errorf("%s holds a COMMIT only where a backslash escapes", sql)
	}
}

func FuzzWhatFollowsAStringIsSeen(f *testing.F) {
	for sql := range examples {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, text string) {
		verdicts(text) // must return
		query := "SELECT '" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
		if alone, before := verdicts(query), verdicts(query+";COMMIT"); alone != "..." || before != "RRR" {
			t.Errorf("%q: got %s, and %s before a COMMIT", query, alone, before)
		}
	})
}
