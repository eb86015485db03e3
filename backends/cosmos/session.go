package cosmos

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	sessionHeader = "x-ms-session-token"
	// maxSessionRanges keeps that header within what the gateway takes.
	maxSessionRanges = 256
	// noProgress is what the vNext emulator sends after every query, whatever its real token is.
	noProgress = "0#0"
)

// A session holds the latest token seen from each physical partition, since the SDK keeps none.
// A replica that is given the tokens answers only once it has caught up with them.
type session struct {
	mu     sync.Mutex                     // held from comparing a token to replacing it
	ranges *lru.Cache[string, rangeToken] // by rangeID; only a change counts as a use
}

func newSession() *session {
	ranges, _ := lru.New[string, rangeToken](maxSessionRanges) // the size is positive
	return &session{ranges: ranges}
}

// A rangeToken is one physical partition's token: RANGE:VERSION#LSN#..., or RANGE:LSN.
type rangeToken struct {
	token, rangeID string
	version, lsn   int64
}

func parseRangeTokens(tokens string) (ranges []rangeToken) {
	for token := range strings.SplitSeq(tokens, ",") {
		t := rangeToken{token: strings.TrimSpace(token)}
		rangeID, progress, found := strings.Cut(t.token, ":")
		if !found || progress == noProgress {
			continue
		}
		if version, rest, found := strings.Cut(progress, "#"); found {
			t.version, _ = strconv.ParseInt(version, 10, 64)
			progress, _, _ = strings.Cut(rest, "#")
		}
		t.lsn, _ = strconv.ParseInt(progress, 10, 64)
		t.rangeID = rangeID
		ranges = append(ranges, t)
	}
	return ranges
}

func (t rangeToken) before(other rangeToken) bool {
	return t.rangeID == other.rangeID && cmp.Or(cmp.Compare(t.version, other.version), cmp.Compare(t.lsn, other.lsn)) < 0
}

// advance takes in the tokens of a reply. Replies may come in any order.
func (s *session) advance(tokens string) {
	ranges := parseRangeTokens(tokens)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range ranges {
		if latest, found := s.ranges.Peek(t.rangeID); !found || latest.before(t) {
			s.ranges.Add(t.rangeID, t)
		}
	}
}

// rewind records the tokens of a primary replica where they are older than those known before
// the request. Then the container has been recreated, and no replica would ever catch up with ours.
func (s *session) rewind(known snapshot, tokens string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range parseRangeTokens(tokens) {
		if latest, _ := s.ranges.Peek(t.rangeID); t.before(latest) && slices.Contains(known, latest) {
			s.ranges.Add(t.rangeID, t)
		}
	}
}

// A snapshot is a session at one moment.
type snapshot []rangeToken

func (s *session) snapshot() snapshot { return s.ranges.Values() }

// header returns the tokens for a request, or nil.
func (s snapshot) header() *string {
	if len(s) == 0 {
		return nil
	}
	tokens := make([]string, len(s))
	for i, t := range s {
		tokens[i] = t.token
	}
	return new(strings.Join(tokens, ","))
}

// missedBy reports whether a reply came from a replica that is behind s. Below
// Session consistency such a replica does not refuse, but its own token tells.
func (s snapshot) missedBy(r reply) bool {
	return r.replicaBehind() || slices.ContainsFunc(parseRangeTokens(r.header.Get(sessionHeader)), func(t rangeToken) bool {
		return slices.ContainsFunc(s, t.before)
	})
}
