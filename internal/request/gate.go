package request

import "sync/atomic"

// A gate counts the requests in flight, so that Close can wait for them.
type gate struct {
	state   atomic.Int64 // the count, and the gateShut bit
	closing chan struct{}
	drained chan struct{}
}

const gateShut = 1 << 62

func newGate() *gate {
	return &gate{closing: make(chan struct{}), drained: make(chan struct{})}
}

// enter admits a request unless the gate is shut. One that is admitted must leave.
func (g *gate) enter() bool {
	for {
		state := g.state.Load()
		if state&gateShut != 0 {
			return false
		}
		if g.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

func (g *gate) leave() {
	if g.state.Add(-1) == gateShut {
		close(g.drained)
	}
}

func (g *gate) isShut() bool { return g.state.Load()&gateShut != 0 }

// shut admits no more requests, and waits for those in flight. It is called once.
func (g *gate) shut() {
	inFlight := g.state.Or(gateShut)
	close(g.closing)
	if inFlight > 0 {
		<-g.drained
	}
}
