package cosmos

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	sessionHeader = "x-ms-session-token"
	// maxSessionRanges keeps that header within what the gateway takes.
	maxSessionRanges = 256
	// noProgress is what the vNext emulator says after every query, however far it has come.
	noProgress = "0#0"
)

// A session holds the latest token seen from each physical partition, since the SDK keeps none.
// A replica that is given the tokens answers only once it has caught up with them.
type session struct {
	mu     sync.Mutex
	ranges []rangeToken // the most lately advanced last
}

// A rangeToken is one physical partition's token: RANGE:VERSION#LSN#..., or RANGE:LSN.
type rangeToken struct {
	token, rangeID string
	version, lsn   int64
}

func parseRangeTokens(tokens string) (ranges []rangeToken) {
	for token := range strings.SplitSeq(tokens, ",") {
		m := rangeToken{token: strings.TrimSpace(token)}
		rangeID, progress, found := strings.Cut(m.token, ":")
		if !found || progress == noProgress {
			continue
		}
		if version, rest, found := strings.Cut(progress, "#"); found {
			m.version, _ = strconv.ParseInt(version, 10, 64)
			progress, _, _ = strings.Cut(rest, "#")
		}
		m.lsn, _ = strconv.ParseInt(progress, 10, 64)
		m.rangeID = rangeID
		ranges = append(ranges, m)
	}
	return ranges
}

func (m rangeToken) sameRange(other rangeToken) bool { return m.rangeID == other.rangeID }

func (m rangeToken) before(other rangeToken) bool {
	return m.sameRange(other) && cmp.Or(cmp.Compare(m.version, other.version), cmp.Compare(m.lsn, other.lsn)) < 0
}

// advance takes in the tokens of a reply. Replies may come in any order.
func (s *session) advance(tokens string) {
	ranges := parseRangeTokens(tokens)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range ranges {
		if i := slices.IndexFunc(s.ranges, m.sameRange); i < 0 || s.ranges[i].before(m) {
			s.put(m)
		}
	}
}

// put leaves the old slice as it was, for the snapshots that share it.
func (s *session) put(m rangeToken) {
	ranges := append(slices.DeleteFunc(slices.Clone(s.ranges), m.sameRange), m)
	s.ranges = ranges[max(0, len(ranges)-maxSessionRanges):]
}

// rewind records the tokens of a primary replica where they are older than those known before
// the request. Then the container has been recreated, and no replica would ever catch up with ours.
func (s *session) rewind(known snapshot, tokens string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range parseRangeTokens(tokens) {
		if i := slices.IndexFunc(known, m.before); i >= 0 && slices.Contains(s.ranges, known[i]) {
			s.put(m)
		}
	}
}

func (s *session) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ranges = nil
}

// A snapshot is a session at one moment.
type snapshot []rangeToken

func (s *session) snapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ranges
}

// header returns the tokens for a request, or nil.
func (s snapshot) header() *string {
	if len(s) == 0 {
		return nil
	}
	tokens := make([]string, len(s))
	for i, m := range s {
		tokens[i] = m.token
	}
	return new(strings.Join(tokens, ","))
}

// missedBy reports whether a reply came from a replica that is behind s. Below
// Session consistency such a replica does not refuse, but its own token tells.
func (s snapshot) missedBy(r reply) bool {
	return r.replicaBehind() || slices.ContainsFunc(parseRangeTokens(r.header.Get(sessionHeader)), func(m rangeToken) bool {
		return slices.ContainsFunc(s, m.before)
	})
}
