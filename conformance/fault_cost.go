package conformance

import (
	"strconv"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
)

// A faultCost is the most that a call may send.
type faultCost struct {
	name          string
	reads, writes int
	// prepare does what comes before, and returns the call to be counted.
	prepare func(r *faultRig, key versa.Key) (call func())
}

func faultCostChecks() (checks []Check) {
	for _, cost := range []faultCost{
		{"get-is-one-request", 1, 0, func(r *faultRig, key versa.Key) func() {
			must(r.direct.Create(r.ctx, key, number(1)))
			return func() { must(r.faulty.Get(r.ctx, key)) }
		}},
		{"get-of-nothing-is-one-request", 1, 0, func(r *faultRig, key versa.Key) func() {
			return func() { wantErr(errOf(r.faulty.Get(r.ctx, key)), versa.ErrNotFound) }
		}},
		{"create-is-one-request", 0, 1, func(r *faultRig, key versa.Key) func() {
			return func() { must(r.faulty.Create(r.ctx, key, number(1))) }
		}},
		{"replace-is-one-request", 0, 1, func(r *faultRig, key versa.Key) func() {
			version := must(r.faulty.Create(r.ctx, key, number(1)))
			return func() { must(r.faulty.Replace(r.ctx, key, number(2), version)) }
		}},
		{"delete-is-one-request", 0, 1, func(r *faultRig, key versa.Key) func() {
			must(r.direct.Create(r.ctx, key, number(1)))
			version := must(r.faulty.Get(r.ctx, key)).Version
			return func() { ok(r.faulty.Delete(r.ctx, key, version)) }
		}},
		{"update-is-at-most-two-requests", 1, 1, func(r *faultRig, key versa.Key) func() {
			must(r.direct.Create(r.ctx, key, number(1)))
			return func() { must(r.faulty.Update(r.ctx, key, increment)) }
		}},
		{"put-is-at-most-two-requests", 1, 1, func(r *faultRig, key versa.Key) func() {
			must(r.direct.Create(r.ctx, key, number(1)))
			return func() { must(r.faulty.Put(r.ctx, key, number(2))) }
		}},
		{"put-of-a-new-key-is-at-most-two-requests", 1, 1, func(r *faultRig, key versa.Key) func() {
			return func() { must(r.faulty.Put(r.ctx, key, number(1))) }
		}},
		{"unseen-version-is-at-most-one-read-more", 1, 1, func(r *faultRig, key versa.Key) func() {
			version := must(r.direct.Create(r.ctx, key, number(1)))
			return func() { must(r.faulty.Replace(r.ctx, key, number(2), version)) }
		}},
	} {
		checks = append(checks, Check{"traffic/" + cost.name, 11, cost.check})
	}
	return append(checks, Check{"traffic/commit-is-at-most-two-requests-a-partition", 12, apart(spanningCommitCost)})
}

// A backend that commits across partitions by itself must do so in one write.
func spanningCommitCost(e *env) {
	r, ids := newFaultRig(e), numberedIDs(4)
	ops := make([]versa.Op, len(ids))
	for i, key := range e.keys(ids...) {
		ops[i] = versa.CreateOp(key, number(1))
	}
	for i, version := range must(r.faulty.Commit(e.ctx, ops)) {
		ops[i] = versa.ReplaceOp(ops[i].Key(), number(2), version)
	}
	most := 2 * len(ids)
	if r.spansPartitions {
		most = 1
	}
	r.proxy.ResetCounts()
	must(r.faulty.Commit(e.ctx, ops))
	sent := r.proxy.Counts()
	require(sent.Writes >= 1 && sent.Reads+sent.Writes <= most, "sent %+v; want at most %d reads and writes", sent, most)
}

// check leaves out the first call, which connects and prepares statements.
func (cost faultCost) check(e *env) {
	const calls = 5
	r := newFaultRig(e, versa.WithPool(versa.PoolPolicy{MaxOpen: 1}))
	cost.count(r, "first")
	withUpkeep := 0
	for i := range calls {
		sent := cost.count(r, strconv.Itoa(i))
		require(sent.Requests() >= 1 && sent.Requests() == sent.Reads+sent.Writes && sent.Reads <= cost.reads && sent.Writes == cost.writes,
			"sent %+v; want %d writes, at most %d reads, and nothing else", sent, cost.writes, cost.reads)
		equal(sent.Transactions, 0, "transactions")
		withUpkeep += min(1, sent.Sessions+sent.Connections)
	}
	// A pool may test a connection that a slow machine has left idle, but not for every call.
	require(withUpkeep < calls, "every call also opened a connection or sent a request to keep one up")
}

func (cost faultCost) count(r *faultRig, id string) proxy.Counts {
	call := cost.prepare(r, r.key(id))
	r.proxy.ResetCounts()
	call()
	return r.proxy.Counts()
}
