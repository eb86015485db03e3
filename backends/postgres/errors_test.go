package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func serverError(severity, code, message string) error {
	return fmt.Errorf("wrapped: %w", &pgconn.PgError{Severity: severity, SeverityUnlocalized: severity, Code: code, Message: message})
}

func TestClassOfAStatementsFailure(t *testing.T) {
	for class, codes := range map[retry.Class][]string{
		retry.NotApplied:     {"40001", "40P01", "55P03", "53100", "53200", "57014", "25006", "26000", "42P05", "23505"},
		retry.PerhapsApplied: {"40003", "08006", "08007", "08P01", "57P01", "57P02"},
		retry.Permanent:      {"22012", "22021", "23514", "21000", "54000", "42601", "42501", "42P01", "42703", "P0001"},
	} {
		for _, code := range codes {
			if got := retry.ClassOf(new(store).classify(serverError("ERROR", code, ""))); got != class {
				t.Errorf("ERROR %s is %v, want %v", code, got, class)
			}
		}
	}
	for _, err := range []error{
		serverError("FATAL", "40001", "terminating connection due to conflict with recovery"),
		serverError("PANIC", "53100", "could not write to file"),
		io.ErrUnexpectedEOF, context.Canceled, context.DeadlineExceeded, pgconn.ErrConnClosed,
	} {
		if got := retry.ClassOf(new(store).classify(err)); got != retry.PerhapsApplied {
			t.Errorf("%v is %v, want perhaps applied", err, got)
		}
	}
}

func TestClassOfAFailureToConnect(t *testing.T) {
	for _, c := range []struct {
		code, message string
		class         retry.Class
		kind          error
	}{
		{"53300", "sorry, too many clients already", retry.NotApplied, nil},
		{"57P03", "the database system is starting up", retry.NotApplied, nil},
		{"08P01", "no more connections allowed (max_client_conn)", retry.NotApplied, nil},
		{"28P01", "password authentication failed", retry.Permanent, driver.ErrDenied},
		{"28000", "no pg_hba.conf entry", retry.Permanent, driver.ErrDenied},
		{"08P01", "SASL authentication failed", retry.Permanent, driver.ErrDenied},
		{"3D000", `database "x" does not exist`, retry.Permanent, driver.ErrNoTable},
		{"08P01", "no such database: x", retry.Permanent, driver.ErrNoTable},
		{"42704", "unrecognized configuration parameter", retry.Permanent, nil},
	} {
		err := classifyConnect(serverError("FATAL", c.code, c.message))
		if retry.ClassOf(err) != c.class || (c.kind != nil && !errors.Is(err, c.kind)) {
			t.Errorf("%v is %v, want %v and %v", err, retry.ClassOf(err), c.class, c.kind)
		}
	}
}
