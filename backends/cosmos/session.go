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

// A session holds the latest token seen from each physical partition. A replica
// that is given them answers only once it has come as far. The SDK keeps none.
type session struct {
	mu    sync.Mutex
	marks []mark // the most lately advanced last
}

// A mark is one physical partition's token: RANGE:VERSION#LSN#..., or RANGE:LSN.
type mark struct {
	token, rangeID string
	version, lsn   int64
}

func parseMarks(tokens string) (marks []mark) {
	for token := range strings.SplitSeq(tokens, ",") {
		m := mark{token: strings.TrimSpace(token)}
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
		marks = append(marks, m)
	}
	return marks
}

func (m mark) sameRange(other mark) bool { return m.rangeID == other.rangeID }

func (m mark) before(other mark) bool {
	return m.sameRange(other) && cmp.Or(cmp.Compare(m.version, other.version), cmp.Compare(m.lsn, other.lsn)) < 0
}

// advance takes in the tokens of a reply. Replies may come in any order.
func (s *session) advance(tokens string) {
	marks := parseMarks(tokens)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range marks {
		if i := slices.IndexFunc(s.marks, m.sameRange); i < 0 || s.marks[i].before(m) {
			s.put(m)
		}
	}
}

// put leaves the old slice as it was, for the snapshots that share it.
func (s *session) put(m mark) {
	marks := append(slices.DeleteFunc(slices.Clone(s.marks), m.sameRange), m)
	s.marks = marks[max(0, len(marks)-maxSessionRanges):]
}

// rewind takes in the tokens of a primary replica. Where they fall short of what
// was known before it was asked, the container has been made anew, and no
// replica would ever catch up with the old ones.
func (s *session) rewind(known snapshot, tokens string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range parseMarks(tokens) {
		if i := slices.IndexFunc(known, m.before); i >= 0 && slices.Contains(s.marks, known[i]) {
			s.put(m)
		}
	}
}

func (s *session) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks = nil
}

// A snapshot is a session at one moment.
type snapshot []mark

func (s *session) snapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marks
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
func (s snapshot) missedBy(r *reply) bool {
	return r.replicaBehind() || slices.ContainsFunc(parseMarks(r.header.Get(sessionHeader)), func(m mark) bool {
		return slices.ContainsFunc(s, m.before)
	})
}
