package mysql

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/versa-store/versa"
)

// initConnect has the server run SQL on each new connection of a user who is no administrator.
func (s *site) initConnect(statements string) {
	s.exec("SET GLOBAL init_connect = " + utf8Literal(statements))
	s.Cleanup(func() { s.exec("SET GLOBAL init_connect = ''") })
}

// flavour returns the oddest SQL modes of the server, and its name for the isolation level.
func (s *site) flavour() (modes, isolation string) {
	if s.number("SELECT VERSION() LIKE '%MariaDB%'") == 1 {
		return "ORACLE,EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT,NO_BACKSLASH_ESCAPES", "tx_isolation"
	}
	return "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE", "transaction_isolation"
}

func oddDefaults(s *site) {
	modes, isolation := s.flavour()
	user, userURL := s.newUser("SELECT, INSERT, UPDATE, DELETE")
	notes := s.newTable("text VARCHAR(20) CHARACTER SET utf8mb4")
	s.exec("GRANT INSERT ON " + notes + " TO " + user)
	for i, statements := range []string{
		"SET NAMES latin1",
		"SET NAMES sjis, sql_mode = ''",
		"SET character_set_connection = utf16",
		"SET character_set_results = utf16",
		"SET sql_mode = '" + modes + "'",
		"SET sql_select_limit = 0, sql_safe_updates = 1, sql_auto_is_null = 1",
		"SET sql_select_limit = 1, " + isolation + " = 'READ-UNCOMMITTED'",
		"SET autocommit = 0, completion_type = 2",
		"SET unique_checks = 0, foreign_key_checks = 0",
		"START TRANSACTION",
	} {
		s.Run(statements, func(t *testing.T) {
			s := &site{t, s.url, s.table, s.admin}
			s.initConnect(statements)
			own := s.open(userURL)
			s.exercise(own, fmt.Sprint("own", i, "é"))
			if !strings.Contains(statements, "results = utf16") { // there the caller's driver can read no number
				s.exercise(s.borrow(s.openDB(userURL, "")), fmt.Sprint("borrowed", i, "é"))
			}

			s.exec("DELETE FROM " + notes)
			s.ok(own.InTx(s.Context(), Session{}, func(ctx context.Context, tx *Tx, _ versa.Repository) error {
				return errOf(tx.ExecContext(ctx, "INSERT INTO "+notes+" VALUES ('café😀'), (?)", "café😀"))
			}))
			s.want(s.number("SELECT COUNT(*) FROM "+notes+" WHERE BINARY text = BINARY 'café😀'"), 2, "texts that the caller's SQL stored intact")
			for _, finding := range must(own.store.Examine(s.Context())) {
				if finding.Remedy != "" || strings.HasSuffix(finding.Detail, " is ") {
					s.Errorf("the doctor finds %+v", finding)
				}
			}
		})
	}
}
