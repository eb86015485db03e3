package backlog

import (
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/message"
	"github.com/versa-store/versa/internal/request"
)

// Stats describe a queue. Package queue exports and documents them.
type Stats struct {
	Depth, Running, Delayed, SetAside int
	OldestAge                         time.Duration
	Partial                           bool
}

// Stats counts the queue's rows. If limit is above zero it stops after about so many, but still finds the oldest.
func (b *Backlog) Stats(limit int) (s Stats, _ error) {
	seen, now := 0, b.now()
	for _, class := range [...]message.Class{message.Aside, message.Due, message.Flag, message.Grouped} {
		for shard := 0; shard < message.Shards && (class != message.Flag || b.Queue.Changes); shard++ {
			err := b.pages(shard, class, func(rows []driver.Row) error {
				for i := range rows {
					s.count(&rows[i], now)
				}
				if seen += len(rows); limit > 0 && seen > limit {
					s.Partial = true
					return request.ErrEnough
				}
				return nil
			})
			if request.UnlessEnough(err) != nil {
				return Stats{}, err
			}
		}
	}
	return s.consistent(), nil
}

// consistent makes up for counts of rows that were no snapshot.
func (s *Stats) consistent() Stats {
	s.Depth = max(s.Depth, s.Running+s.Delayed)
	return *s
}

// count takes a ticket for the state of its group's first message, which has a row of its own.
func (s *Stats) count(r *driver.Row, now driver.Micros) {
	class, isTicket := message.ClassOf(r.Key), message.IsGroupTicket(r)
	if class != message.Aside && !isTicket && !message.IsBlank(r) {
		s.Depth++
	}
	switch since := message.Since(r); {
	case class == message.Grouped:
	case class == message.Aside:
		if s.SetAside++; isTicket {
			s.Depth--
		}
	case message.Leased(r, now):
		s.Running++
	case since > now && class == message.Due:
		s.Delayed++
	default:
		s.OldestAge = max(s.OldestAge, now.Time().Sub(since.Time()))
	}
}
