package stopwatch

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockThatHasMovedFurtherCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wall := time.Now()
		own, system := StartAt(wall), Start()
		time.Sleep(time.Minute)
		frozen, setBack := own.ElapsedAt(wall.Add(time.Hour)), own.ElapsedAt(wall.Add(-time.Hour))
		if frozen != time.Hour || setBack != time.Minute || system.Elapsed() != time.Minute {
			t.Errorf("got %v after a freeze, %v with the clock set back, and %v on the system's clock", frozen, setBack, system.Elapsed())
		}
	})
}
