// Package retry decides whether and when a failed request is sent again.
//
// A backend sorts each failure into a [Class]. A [Policy] bounds the attempts
// of one call, a [Backoff] paces them, and a [Budget] bounds the retries of all
// calls together.
package retry

import (
	"errors"
	"time"
)

// A Class says what is known of one failed request.
type Class int

const (
	// PerhapsApplied means that the request may have taken effect, or may yet.
	// It is the class of every unmarked error.
	PerhapsApplied Class = iota
	// NotApplied means that the request had no effect, and another may succeed.
	NotApplied
	// Permanent means that the request had no effect, and another would fail too.
	Permanent
)

func (c Class) String() string {
	switch c {
	case NotApplied:
		return "not applied"
	case Permanent:
		return "permanent"
	default:
		return "perhaps applied"
	}
}

type marked struct {
	error
	class     Class
	after     time.Duration
	contended bool
}

func (m *marked) Unwrap() error { return m.error }

// Mark gives err a class, in place of any that it had. A nil error stays nil.
func Mark(err error, class Class) error {
	return MarkAfter(err, class, 0)
}

// MarkAfter is [Mark] for a server that said how long to wait.
func MarkAfter(err error, class Class, after time.Duration) error {
	if err == nil {
		return nil
	}
	return &marked{error: err, class: class, after: after}
}

// ClassOf returns the class that err was last marked with.
func ClassOf(err error) Class {
	if m, ok := errors.AsType[*marked](err); ok {
		return m.class
	}
	return PerhapsApplied
}

// After returns the wait that the server asked for, or zero.
func After(err error) time.Duration {
	if m, ok := errors.AsType[*marked](err); ok {
		return m.after
	}
	return 0
}

// Unapplied marks err as [NotApplied], unless it is already [Permanent]. It is for
// work that cannot have taken effect yet, such as a statement before its commit.
func Unapplied(err error) error {
	if ClassOf(err) != PerhapsApplied {
		return err
	}
	return MarkAfter(err, NotApplied, After(err))
}

// Contended marks err as [NotApplied], for a request that failed only because of a
// concurrent write. That is no fault of the server's, so its retry uses up no attempt.
func Contended(err error) error {
	return &marked{error: err, class: NotApplied, contended: true}
}

// IsContended reports whether err was last marked by [Contended].
func IsContended(err error) bool {
	m, ok := errors.AsType[*marked](err)
	return ok && m.contended
}
