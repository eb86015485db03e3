package conformance

import (
	"fmt"
	"time"
)

// A Report is what the suite found on one target. It holds no secret.
type Report struct {
	Name, Server string // the Target's
	Faults       string // where faults were injected, such as "PostgreSQL wire" or "store wrapper"
	Started      time.Time
	Elapsed      time.Duration
	Results      []Result
	Err          error // why the suite could not start, finish or remove its table
}

// A Result is the outcome of one check.
type Result struct {
	Check
	Status   Status
	Detail   string // why it failed, or does not apply
	KnownBug string // the Target's explanation of this failure
	Elapsed  time.Duration
}

// A Status says how a check ended.
type Status string

// The ways in which a check can end.
const (
	Passed        Status = "pass"
	Failed        Status = "FAIL"
	NotApplicable Status = "n/a" // the target lacks something optional that the check is about
)

// OK reports whether the suite finished and no check failed. The run may be [Report.Partial].
func (r Report) OK() bool { return r.Err == nil && r.Count(Failed) == 0 }

// Partial reports whether any of [Checks] has no result, because it was not chosen or the run stopped.
func (r Report) Partial() bool { return len(r.Results) < len(Checks()) }

// extent says how much of the suite ran.
func (r Report) extent() string {
	if r.Partial() {
		return fmt.Sprintf("partial run, %d of %d checks", len(r.Results), len(Checks()))
	}
	return fmt.Sprintf("all %d checks", len(r.Results))
}

// Count returns how many checks ended with a status.
func (r Report) Count(status Status) (n int) {
	for _, result := range r.Results {
		if result.Status == status {
			n++
		}
	}
	return n
}

func (r Result) explained() string {
	if r.KnownBug == "" {
		return r.Detail
	}
	return r.Detail + "\nknown bug: " + r.KnownBug
}
