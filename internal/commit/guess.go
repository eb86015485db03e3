package commit

import (
	"slices"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/row"
)

// A call's first round may start from remembered rows (see package recent) in place of a read. If it
// writes, its swaps show whether they were current. If it does not, confirm reads them after all.
// A round that finds them stale is played again at once, and has not lost a race.

// readOrGuess is [Writer.Read], unless all of the keys are remembered and the round may guess.
func (w *Writer) readOrGuess(keys []driver.Key) ([]driver.Row, error) {
	guesses := w.guesses(keys)
	if guesses != nil && w.Table.Recent.Trusted() {
		w.guessed = append(w.guessed, guesses...)
		return guesses, nil
	}
	rows, err := w.Read(keys)
	if guesses != nil && err == nil {
		w.Table.Recent.Score(sameVersions(guesses, rows))
	}
	return rows, err
}

func (w *Writer) guesses(keys []driver.Key) (rows []driver.Row) {
	if w.lost || w.guessedWrong || w.Table.InTx != nil {
		return nil
	}
	now := driver.MicrosOf(w.Table.Now())
	for _, key := range keys {
		guess, known := w.Table.Recent.Guess(key, now)
		if !known {
			return nil
		}
		rows = append(rows, guess)
	}
	return rows
}

func sameVersions(a, b []driver.Row) bool {
	return slices.EqualFunc(a, b, func(a, b driver.Row) bool { return a.Version == b.Version })
}

// scoreGuesses follows a round, and reports whether that was lost only to a guess.
func (w *Writer) scoreGuesses(result error) (wrong bool) {
	if w.guessed == nil {
		return false
	}
	w.guessed, w.guessedWrong = nil, result == ErrLostRace //nolint:errorlint // What wraps it is a caller's.
	w.Table.Recent.Score(!w.guessedWrong)
	return w.guessedWrong
}

// forgetGuesses follows the last round. That has any left only if a function has panicked, which it must not go on doing over an old value.
func (w *Writer) forgetGuesses() {
	for i := range w.guessed {
		w.Table.Recent.Forget(w.guessed[i].Key)
	}
}

// confirmCostlyGuesses reads the guessed rows after all if a commit needs intents, whose rollback takes many requests.
func (w *Writer) confirmCostlyGuesses(swaps []driver.Swap) error {
	elsewhere := func(s driver.Swap) bool {
		return s.Row.Key.Partition != swaps[0].Row.Key.Partition || s.Row.Key.Namespace != swaps[0].Row.Key.Namespace
	}
	if w.guessed == nil || !w.Table.UsesIntents || !slices.ContainsFunc(swaps, elsewhere) {
		return nil
	}
	rows, err := w.Read(row.Keys(w.guessed))
	switch {
	case err != nil:
		return err
	case !sameVersions(rows, w.guessed):
		return ErrLostRace
	}
	w.scoreGuesses(nil)
	return nil
}

// stateAt returns the state of a key that a caller says has a version, with its row if that is remembered.
func (t *Table) stateAt(key driver.Key, version string) row.State {
	if version != "" {
		if guess, known := t.Recent.Guess(key, driver.MicrosOf(t.Now())); known && guess.Version == version {
			return row.StateOf(&guess)
		}
	}
	return row.State{Key: key, Version: version}
}

// Remember takes the latest rows of some keys, as just read. Those of an SQL transaction may never be committed.
func (t *Table) Remember(rows []driver.Row) {
	if t.InTx != nil || t.Recent == nil {
		return
	}
	now := driver.MicrosOf(t.Now())
	for i := range rows {
		t.Recent.Read(&rows[i], now)
	}
}

// rememberWritten takes swaps that were applied. Only one that sets the trail holds its whole row.
func (t *Table) rememberWritten(swaps []driver.Swap) {
	if t.Recent == nil {
		return
	}
	now := driver.MicrosOf(t.Now())
	for i := range swaps {
		switch s := &swaps[i]; {
		case s.Check:
		case s.Trail == driver.SetTrail && t.InTx == nil:
			t.Recent.Wrote(&s.Row, now)
		default:
			t.Recent.Forget(s.Row.Key)
		}
	}
}
