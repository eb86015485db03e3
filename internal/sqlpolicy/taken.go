package sqlpolicy

import (
	"sync/atomic"
	"time"

	"github.com/versa-store/versa/internal/stopwatch"
)

// TakenKeys notes when an insert last met a key that was taken. A plain INSERT costs the server least, but
// it then fails, and has to be sent again in another form. So a backend does not try one for a minute afterwards.
type TakenKeys struct {
	last atomic.Pointer[stopwatch.Stopwatch]
}

// Note records that an insert has just met a taken key.
func (k *TakenKeys) Note() { k.last.Store(new(stopwatch.Start())) }

// Lately reports whether one did in the last minute.
func (k *TakenKeys) Lately() bool {
	last := k.last.Load()
	return last != nil && last.Elapsed() <= time.Minute
}
