package backlog

import (
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/commit"
	"github.com/versa-store/versa/internal/message"
)

// withdrawRows is how many messages one commit can withdraw, with their notes and a group's ticket.
const withdrawRows = commit.MaxRows/2 - 2

// Withdraw removes the unwanted messages, so that they can be restored again. It calls unwanted from several goroutines.
//
// It leaves those that a worker moves meanwhile.
func (b *Backlog) Withdraw(unwanted func(*message.Pending) bool) error {
	for shard := range message.Shards {
		if _, err := b.scanShard(shard, func(rows []driver.Row) error { return b.withdrawPage(rows, unwanted) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *Backlog) withdrawPage(rows []driver.Row, unwanted func(*message.Pending) bool) error {
	var lone []*Found
	var tickets []driver.Row
	err := b.expand(rows, func(m *Found) error {
		switch {
		case !unwanted(&m.Pending):
		case m.ticket == nil:
			lone = append(lone, m)
		case len(tickets) == 0 || tickets[len(tickets)-1].Key != m.ticket.Row.Key:
			tickets = append(tickets, m.ticket.Row)
		}
		return nil
	})
	if err == nil {
		err = b.withdrawEach(lone)
	}
	if err == nil {
		err = commit.InParallel(b.writer(b.Call), tickets, func(w *commit.Writer, ticket *driver.Row) error {
			return b.cutAll(w, message.TicketOf(ticket), unwanted)
		})
	}
	if err != nil {
		return err
	}
	return b.blank(tickets, unwanted)
}

// cutAll withdraws the unwanted messages with which a group begins. It leaves the ticket of a wanted one, which a worker may hold.
func (b *Backlog) cutAll(w *commit.Writer, t *message.Ticket, unwanted func(*message.Pending) bool) (err error) {
	for t != nil && err == nil {
		err = b.contend(w, func(w *commit.Writer) error {
			after, err := b.cut(w, t, unwanted)
			if err == nil {
				t = after
			}
			return err
		})
	}
	return err
}

// blank withdraws the unwanted messages that lie deeper in their groups. It leaves a first one, whose state is its ticket's.
func (b *Backlog) blank(tickets []driver.Row, unwanted func(*message.Pending) bool) error {
	var deep []*Found
	err := b.expand(tickets, func(m *Found) (err error) {
		if m.Place > 0 && unwanted(&m.Pending) {
			deep = append(deep, m)
		}
		if len(deep) == readRows {
			deep, err = nil, b.withdrawEach(deep)
		}
		return err
	})
	if err != nil {
		return err
	}
	return b.withdrawEach(deep)
}

func (b *Backlog) withdrawEach(found []*Found) error {
	return commit.InParallel(b.writer(b.Call), slices.Collect(slices.Chunk(found, withdrawRows)), b.withdrawTogether)
}

func (b *Backlog) withdrawTogether(w *commit.Writer, found *[]*Found) error {
	var plain []*Found
	for _, m := range *found {
		if !m.IsChange() || message.ClassOf(m.row.Key) != message.Due {
			plain = append(plain, m)
		} else if _, err := purgeRow(w, m.row); err != nil { // a ticket goes with its counter
			return err
		}
	}
	return b.withdrawUnmoved(w, plain)
}

// withdrawUnmoved leaves only the messages that a worker has moved since they were read.
// One of those is enough to refuse a commit, so a refused commit is tried again in halves.
func (b *Backlog) withdrawUnmoved(w *commit.Writer, found []*Found) error {
	var swaps []driver.Swap
	var notes []driver.Key
	for _, m := range found {
		swaps, notes = append(swaps, b.Table.Planner().Withdraw(m.row)), append(notes, b.Queue.NoteKey(&m.Pending))
	}
	if err := b.commitWithdrawal(w, swaps, notes); !lostRace(err) {
		return err
	}
	if len(found) == 1 {
		return nil
	}
	if err := b.withdrawUnmoved(w, found[:len(found)/2]); err != nil {
		return err
	}
	return b.withdrawUnmoved(w, found[len(found)/2:])
}

func (b *Backlog) commitWithdrawal(w *commit.Writer, swaps []driver.Swap, noteKeys []driver.Key) error {
	notes, err := b.read(noteKeys)
	if err != nil || len(swaps) == 0 {
		return err
	}
	deletions, err := b.Table.Planner().DeleteNotes(notes)
	if err != nil {
		return err
	}
	return w.Move(append(swaps, deletions...))
}

// cut is one commit of cutAll. It returns the ticket to go on from, or nil if no more can be done.
func (b *Backlog) cut(w *commit.Writer, t *message.Ticket, unwanted func(*message.Pending) bool) (*message.Ticket, error) {
	counter, first, err := b.firstOf(w, t)
	var notes []driver.Key
	for i := range min(len(first), withdrawRows) {
		m := t.PendingOf(&first[i])
		if first[i].Value == nil || !message.IsBlank(&first[i]) && !unwanted(&m) {
			break
		}
		notes = append(notes, b.Queue.NoteKey(&m))
	}
	if err != nil || notes == nil {
		return nil, err
	}
	swaps, after, err := b.Table.Planner().Cut(t, counter, first[:len(notes)], first[len(notes):])
	if err != nil {
		return nil, err
	}
	return after, b.commitWithdrawal(w, swaps, notes)
}

// firstOf returns a group's counter and first rows. It returns no rows if the ticket has changed.
func (b *Backlog) firstOf(w *commit.Writer, t *message.Ticket) (counter *driver.Row, first []driver.Row, _ error) {
	rows, err := w.Call.Read([]driver.Key{t.CounterKey(), t.Row.Key}, 0)
	if err != nil || rows[1].Version != t.Row.Version {
		return nil, nil, err
	}
	var keys []driver.Key
	for key := range t.Keys(&rows[0]) {
		if keys = append(keys, key); len(keys) > withdrawRows {
			break
		}
	}
	first, err = w.Call.Read(keys, 0)
	return &rows[0], first, err
}
