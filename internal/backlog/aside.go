package backlog

import (
	"errors"
	"sync/atomic"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/message"
	"github.com/versa-store/versa/internal/request"
)

// An Aside is a message that has been set aside.
type Aside struct {
	*message.Held
	At driver.Micros
}

// EachAside yields the messages that have been set aside.
func (b *Backlog) EachAside(yield func(Aside) bool) error {
	err := b.allPages(message.Aside, func(rows []driver.Row) error {
		page, err := b.hold(rows, func(Aside) bool { return true })
		for _, a := range page {
			if !yield(a) {
				return request.ErrEnough
			}
		}
		return err
	})
	return request.UnlessEnough(err)
}

func (b *Backlog) hold(rows []driver.Row, wanted func(Aside) bool) (page []Aside, _ error) {
	for i := range rows {
		switch h, err := b.writer(b.Call).Hold(&rows[i]); {
		case lostRace(err):
		case err != nil && !errors.Is(err, message.ErrDamaged):
			return nil, err
		case wanted(Aside{h, rows[i].UpdatedAt}):
			page = append(page, Aside{h, rows[i].UpdatedAt})
		}
	}
	return page, nil
}

// EndAside makes the wanted ones of the messages that have been set aside due again, with
// all of their attempts, or else done. It returns how many. It leaves any that fail again meanwhile.
func (b *Backlog) EndAside(outcome message.Outcome, wanted func(Aside) bool) (int, error) {
	var ended atomic.Int64
	start := b.now()
	err := b.allPages(message.Aside, func(rows []driver.Row) error {
		page, err := b.hold(rows, func(a Aside) bool { return a.At <= start && wanted(a) })
		if err != nil {
			return err
		}
		return inParallel(b, page, &ended, func(w *commit.Writer, a *Aside) (bool, error) {
			if err := w.End(message.Ending{Held: a.Held, Outcome: outcome, Due: start}); err != nil && !lostRace(err) {
				return false, err
			}
			return true, nil
		})
	})
	return int(ended.Load()), err
}
