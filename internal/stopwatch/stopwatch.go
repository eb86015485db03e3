// Package stopwatch measures time that passes while a process is frozen, too.
//
// Go's monotonic clock may stand still then, as it does between two invocations
// of a serverless function, and the wall clock may be set back. So the time
// elapsed is the larger of the two.
package stopwatch

import "time"

// A Stopwatch is the moment from which time is measured.
type Stopwatch struct {
	wall, monotonic time.Time
}

// Start starts a Stopwatch on the system's clock.
func Start() Stopwatch {
	now := time.Now()
	return Stopwatch{wall: now.Round(0), monotonic: now}
}

// Elapsed returns the time since [Start].
func (s Stopwatch) Elapsed() time.Duration {
	now := time.Now()
	return max(now.Sub(s.wall), now.Sub(s.monotonic))
}

// StartAt is Start for a caller with a wall clock of its own, which now shows wall.
func StartAt(wall time.Time) Stopwatch {
	return Stopwatch{wall: wall.Round(0), monotonic: time.Now()}
}

// ElapsedAt returns the time since [StartAt], given what the caller's clock shows now.
func (s Stopwatch) ElapsedAt(wall time.Time) time.Duration {
	return max(wall.Sub(s.wall), time.Since(s.monotonic))
}
