package driver

import "context"

// A DurableReader is a Store whose server may show a commit before its
// synchronous standby has it. PostgreSQL does so when the commit's wait for the
// standby is cut short, by a cancellation, a terminated session or a restart.
//
// Such a Store sets [Row.Provisional] while the server has such a standby, and
// fails a write whose wait was cut short as "perhaps applied". The core then
// lets no write succeed on the strength of a provisional row.
type DurableReader interface {
	// ReadDurable is Read, but returns only once the standby of the server that
	// answered has the rows.
	ReadDurable(ctx context.Context, keys []Key) ([]Row, error)
}
