package driver

import "context"

// A DurableReader is a Store whose server may show a commit before its
// synchronous standby has it. PostgreSQL does so when the commit's wait for the
// standby is cut short, by a cancellation, a terminated session or a restart.
//
// While the server has such a standby, the Store sets [Row.Provisional] on the rows
// that it reads, and fails a write whose wait was cut short as "perhaps applied".
// A failover could lose a provisional row. So before the core reports that a write
// succeeded merely because of what such a row shows, it calls ReadDurable.
type DurableReader interface {
	// ReadDurable is like Read, but returns only once the rows have reached the
	// standby of the server that they were read from.
	ReadDurable(ctx context.Context, keys []Key) ([]Row, error)
}
