package versa_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func ExampleRedact() {
	ctx := context.Background()
	repo, err := memory.New(ctx)
	exitOn(err)
	defer repo.Close()

	_, err = repo.Get(ctx, versa.Key{Partition: "users", ID: "ada@example.com"})
	fmt.Println(versa.Redact(fmt.Errorf("signing in: %w", err)))
	// Output: signing in: versa: get: no such record
}

func TestRedactLeavesAllButTheKeys(t *testing.T) {
	partition := "a \"private\"\n" + strings.Repeat("é", 100)
	whole := &versa.Error{Op: versa.OpCommit, Key: versa.Key{Partition: partition}, Index: -1, Kind: versa.ErrClosed}
	one := &versa.Error{Op: versa.OpCommit, Key: versa.Key{Partition: partition, ID: "private"}, Index: 2, Kind: versa.ErrExists}
	nested := &versa.Error{Op: versa.OpUpdate, Key: versa.Key{ID: "private"}, Index: -1, Err: fmt.Errorf("within: %w", one)}
	const wholeText, oneText = "versa: commit: the repository is closed", "versa: commit (at index 2): this record already exists"
	for want, err := range map[string]error{
		"<nil>":                             nil,
		`another "error"`:                   errors.New(`another "error"`),
		oneText:                             one,
		"paying: " + oneText + ", twice":    fmt.Errorf("paying: %w, twice", one),
		wholeText + "\n" + oneText:          errors.Join(whole, one),
		"versa: update: within: " + oneText: nested,
	} {
		if got := versa.Redact(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Error("failed", "error", nested)
	if want := `"error":"versa: update: within: ` + oneText + `"}`; !strings.Contains(log.String(), want) {
		t.Errorf("the log has %s, want %s", &log, want)
	}
}

func TestAnErrorTakesTheKindOfItsCause(t *testing.T) {
	for _, kind := range []error{versa.ErrOutcomeUnknown, versa.ErrTooLarge, versa.ErrInvalid, versa.ErrClosed, versa.ErrNoTable, versa.ErrDenied} {
		r := newRig(t)
		r.next(retry.Mark(fmt.Errorf("%w: why", kind), retry.Permanent), func(func() []driver.Result) {})
		_, err := r.ours.Create(t.Context(), theKey, []byte(`1`))
		if e, ok := errors.AsType[*versa.Error](err); !ok || e.Kind != kind { //nolint:errorlint // A wider kind would not do.
			t.Errorf("got %#v, want the Kind %q", err, kind)
		}
		if got, want := versa.Redact(err), "versa: create: "+kind.Error()+": why"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
