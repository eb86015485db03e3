package versa

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/versa-store/versa/driver"
)

// The kinds of failure, for [errors.Is]. Each comes in an [*Error].
var (
	// ErrNotFound is returned by Get when the record is absent, deleted or expired.
	ErrNotFound = errors.New("no such record")

	// ErrConflict is returned when the version given is not the record's live one.
	ErrConflict = errors.New("someone else changed or deleted this record after it was read; reload it and try again")

	// ErrExists is returned when a record that had to be absent is live. It is also an ErrConflict.
	ErrExists error = &subKind{"this record already exists", ErrConflict}

	// ErrInvalid is returned for input that breaks a rule or a limit. Nothing was written.
	ErrInvalid = errors.New("invalid input")

	// ErrTooLarge is returned for a key, value or commit past its limit. It is also an ErrInvalid.
	ErrTooLarge error = &subKind{"too large", ErrInvalid}

	// ErrKeyReused is returned when an idempotency key belongs to an earlier call of
	// another kind, or on other records. That call was applied, and this one wrote
	// nothing. If this one was meant as its repeat, the work is done, and a new key
	// would do it twice. It is also an ErrInvalid.
	ErrKeyReused error = &subKind{"an earlier call with this idempotency key was applied, so do not send it again under a new key; " +
		"this call differs from it in kind or in the records that it names, and wrote nothing", ErrInvalid}

	// ErrUnavailable is returned when a transient failure outlasted the retry
	// policy, or lost races the contention timeout. Nothing was written.
	ErrUnavailable = errors.New("the store is unavailable; try again later")

	// ErrOutcomeUnknown is returned when a write was sent and its fate could not
	// be learnt. It was applied once or not at all.
	ErrOutcomeUnknown = errors.New("the write may or may not have been applied")

	// ErrClosed is returned after Close.
	ErrClosed = errors.New("the repository is closed")

	// ErrNoTable is returned when the table, container or database does not exist.
	ErrNoTable = driver.ErrNoTable

	// ErrDenied is returned when the server refuses the credentials, or they lack a permission.
	ErrDenied = driver.ErrDenied
)

// kinds are the sentinels in order of precedence: an unknown outcome first, since
// any other says that nothing was written, and a narrow kind before its wider one.
var kinds = []error{
	ErrOutcomeUnknown, ErrKeyReused, ErrTooLarge, ErrInvalid, ErrClosed, ErrNoTable, ErrDenied,
	ErrUnavailable, ErrExists, ErrConflict, ErrNotFound, ErrDecode,
}

// kindOf returns the sentinel that err carries, or nil.
func kindOf(err error) error {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return nil
}

// What an Update's function may return as its error. No call returns them.
//
//nolint:revive,staticcheck // Like fs.SkipDir, they are instructions and not failures.
var (
	// SkipWrite leaves the record as it is.
	SkipWrite = errors.New("versa: skip the write")
	// DeleteRecord deletes the record.
	DeleteRecord = errors.New("versa: delete the record")
)

// A subKind is a sentinel that is also a wider one.
type subKind struct {
	text  string
	wider error
}

func (s *subKind) Error() string { return s.text }
func (s *subKind) Unwrap() error { return s.wider }

// An Error is a failed call. It unwraps to both Kind and Err.
type Error struct {
	Op    Operation
	Key   Key   // as far as the call has one; in a Commit, that of the failing Op
	Index int   // the position of the failing Op of a Commit or key of a GetMany, else -1
	Kind  error // one of this package's sentinels, or nil
	Err   error // the cause, such as the SDK's own error or the context's; may be nil
}

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString(heading(e.Op, e.Key))
	if e.Index >= 0 {
		fmt.Fprintf(&b, " (at index %d)", e.Index)
	}
	if e.Kind != nil && !errors.Is(e.Err, e.Kind) { // a cause that carries the kind says it
		b.WriteString(": " + e.Kind.Error())
	}
	if e.Err != nil {
		b.WriteString(": " + e.Err.Error())
	}
	return b.String()
}

// heading is how the message of an Error begins.
func heading(op Operation, key Key) string {
	text := "versa: " + string(op)
	if key.Partition != "" {
		text += fmt.Sprintf(" %.80q", key.Partition)
	}
	if key.ID != "" {
		text += fmt.Sprintf("/%.80q", key.ID)
	}
	return text
}

// LogValue has log/slog show the message that [Redact] gives.
func (e *Error) LogValue() slog.Value { return slog.StringValue(Redact(e)) }

// Redact returns the message of err without the key of any [*Error] in it, since
// keys are often e-mail addresses. What wraps an Error keeps its own words.
//
// log/slog does this for a bare Error, but does not look within one that wraps it.
func Redact(err error) string {
	text := fmt.Sprint(err)
	found := errorsIn(err)
	// The heading of a partition begins that of each of its records, so it goes after them.
	slices.SortFunc(found, func(a, b *Error) int { return len(b.Key.ID) - len(a.Key.ID) })
	for _, e := range found {
		text = strings.ReplaceAll(text, heading(e.Op, e.Key), heading(e.Op, Key{}))
	}
	return text
}

// errorsIn returns every Error in the tree of err, where errors.As stops at the first.
//
//nolint:errorlint // It does the unwrapping itself.
func errorsIn(err error) (found []*Error) {
	if e, ok := err.(*Error); ok {
		found = append(found, e)
	}
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		return errorsIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			found = append(found, errorsIn(cause)...)
		}
	}
	return found
}

func (e *Error) Unwrap() []error {
	errs := make([]error, 0, 2)
	for _, err := range [...]error{e.Kind, e.Err} {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// failure makes an Error whose operation and key are yet to be filled in by [describe].
// So is a missing kind, but for an unknown outcome: on its way up, nothing may take that for a write that failed.
func failure(kind, cause error) error {
	if errors.Is(cause, ErrOutcomeUnknown) {
		kind = ErrOutcomeUnknown
	}
	return &Error{Index: -1, Kind: kind, Err: cause}
}

func invalidf(format string, args ...any) error {
	return failure(ErrInvalid, fmt.Errorf(format, args...))
}

func tooLargef(format string, args ...any) error {
	return failure(ErrTooLarge, fmt.Errorf(format, args...))
}

// undescribed returns a copy of err if it came from [failure]. An error from
// the caller's function, or from a call made within it, did not.
func undescribed(err error) (*Error, bool) {
	e, ok := err.(*Error) //nolint:errorlint // What wraps an Error is the caller's.
	if !ok || e.Op != "" {
		return nil, false
	}
	return new(*e), true
}

// describe says which call a failure belongs to. One without a kind gets that of its cause.
func describe(err error, op Operation, key Key) error {
	e, ok := undescribed(err)
	if !ok {
		return err
	}
	if e.Op = op; e.Index < 0 {
		e.Key = key
	}
	if e.Kind == nil {
		e.Kind = kindOf(e.Err)
	}
	return e
}

// blame says which of a call's several keys a failure belongs to.
func blame(err error, index int, key Key) error {
	e, ok := undescribed(err)
	if !ok {
		return err
	}
	e.Index, e.Key = index, key
	return e
}

// joinCauses is errors.Join on one line.
func joinCauses(first, second error) error {
	return fmt.Errorf("%w: %w", first, second)
}

// withoutKind makes err fit to be the cause of an unknown outcome. It hides the
// kinds in it, which would say that nothing was applied, and their keys, which
// [Redact] could no longer find. Any other error in it can still be matched.
func withoutKind(err error) error {
	if e, ok := undescribed(err); ok {
		err = cmp.Or(e.Err, e.Kind)
	}
	return &kindless{err}
}

type kindless struct{ err error }

func (k *kindless) Error() string { return Redact(k.err) }

func (k *kindless) Is(target error) bool {
	return !slices.Contains(kinds, target) && errors.Is(k.err, target)
}

func (k *kindless) As(target any) bool {
	_, wantsKind := target.(**Error)
	return !wantsKind && errors.As(k.err, target)
}
