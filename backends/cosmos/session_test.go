package cosmos

import (
	"fmt"
	"testing"
)

func TestSessionKeepsTheLatestOfEachRange(t *testing.T) {
	s := newSession()
	for _, tokens := range []string{"0:1#9#3=8", "", "0:1#10#3=9, 1:7", "0:1#9#3=8", "2:1#50", "2:2#40", "1:6", "junk"} {
		s.advance(tokens)
	}
	equal(t, "tokens", *s.snapshot().header(), "0:1#10#3=9,1:7,2:2#40")

	known := s.snapshot()
	s.advance("1:8")
	s.rewind(known, "0:1#2,1:3")
	equal(t, "after a rewind, which spares what advanced meanwhile", *s.snapshot().header(), "2:2#40,1:8,0:1#2")

	for i := range 2 * maxSessionRanges {
		s.advance(fmt.Sprint(i+10, ":1#1"))
	}
	equal(t, "ranges", len(s.snapshot()), maxSessionRanges)
}
