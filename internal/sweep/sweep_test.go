package sweep_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/coretest"
	"github.com/versa-store/versa/internal/sweep"
)

// A backlog is a table with so many rows that may be purged.
type backlog struct {
	driver.Store
	rows, sweeps int
}

func (b *backlog) Sweep(_ context.Context, _ time.Time, limit int) (int, error) {
	removed := min(b.rows, limit)
	b.rows, b.sweeps = b.rows-removed, b.sweeps+1
	return removed, nil
}

func TestWhenAWriteSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, call := &backlog{rows: 700}, coretest.New().Call(t.Context())
		s := sweep.NewSchedule(table, time.Now, slog.New(slog.DiscardHandler))
		write := func() { s.AfterWrite(call, nil) }
		for _, step := range []struct {
			name         string
			do           func()
			sweeps, left int
		}{
			{"in the first minute", write, 0, 700},
			{"at a close with nothing owed", func() { s.AtClose(call) }, 0, 700},
			{"after a minute", func() { time.Sleep(time.Minute); write() }, 1, 200},
			{"after a full batch", write, 2, 0},
			{"after one that was not full", write, 2, 0},
			{"after a read met an overdue row", func() { s.NoteDead(&driver.Row{PurgeAt: 1}); write() }, 3, 0},
			{"at a close after a transaction", func() { s.AfterTx(call, s.WithinTx()); s.AtClose(call) }, 4, 0},
		} {
			if step.do(); table.sweeps != step.sweeps || table.rows != step.left {
				t.Fatalf("%s: %d sweeps have left %d rows", step.name, table.sweeps, table.rows)
			}
		}
	})
}
