package versa

import (
	"context"
	"slices"

	"github.com/versa-store/versa/driver"
)

// readTogether reads each key once, however many calls asked for it.
func (e *engine) readTogether(ctx context.Context, reads [][]driver.Key, how consistency) []readReply {
	unique, positions := distinct(slices.Concat(reads...), itself)
	whole := e.askRead(ctx, e.retry.AttemptTimeout, unique, how)
	replies := slices.Repeat([]readReply{whole.share(len(reads))}, len(reads))
	if whole.err == nil {
		rows := spread(whole.value, positions, driver.Row.Clone)
		for i, keys := range reads {
			replies[i].value, rows = rows[:len(keys):len(keys)], rows[len(keys):]
		}
	}
	return replies
}

// writeEach sends single swaps, the first of each key. Any other is busy, and goes alone.
func (e *engine) writeEach(ctx context.Context, write writeFunc, writes [][]driver.Swap) []writeReply {
	unique, positions := distinct(slices.Concat(writes...), keyOfSwap)
	whole := e.askWrite(ctx, e.retry.AttemptTimeout, write, unique)
	replies := slices.Repeat([]writeReply{whole.share(len(writes))}, len(writes))
	if whole.err == nil {
		results := spread(whole.value, positions, func(driver.Result) driver.Result { return driver.Result{Outcome: driver.Busy} })
		for i := range replies {
			replies[i].value = results[i : i+1 : i+1]
		}
	}
	return replies
}

// writeGroup sends commits that have no key in common as one, which applies them
// all in any order. If it does not, nothing says whose condition failed, so each goes alone.
func (e *engine) writeGroup(ctx context.Context, write writeFunc, commits [][]driver.Swap) []writeReply {
	var group []driver.Swap
	var members []int
	taken := map[driver.Key]bool{}
	replies := make([]writeReply, len(commits))
	for i, swaps := range commits {
		replies[i].value = driver.Results(len(swaps), driver.Busy)
		if !slices.ContainsFunc(swaps, func(s driver.Swap) bool { return taken[s.Row.Key] }) {
			group, members = append(group, swaps...), append(members, i)
			for _, s := range swaps {
				taken[s.Row.Key] = true
			}
		}
	}
	whole := e.askWrite(ctx, e.retry.AttemptTimeout, write, group)
	if whole.err != nil || whole.value[0].Outcome == driver.Applied {
		for _, i := range members {
			replies[i] = whole.share(len(members))
			replies[i].value = driver.Results(len(commits[i]), driver.Applied) // an error overrides it
		}
	}
	return replies
}
