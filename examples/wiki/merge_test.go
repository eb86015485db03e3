package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// prose turns "a b/c" into the paragraphs "a" and "b\nc".
var prose = strings.NewReplacer(" ", paragraphBreak, "/", "\n").Replace

// sketch is the reverse of prose, with each clash as <mine|theirs>.
func sketch(passages []passage) string {
	var texts []string
	for _, p := range passages {
		if p.Clashes() {
			p.Mine = "<" + p.Mine + "|" + p.Theirs + ">"
		}
		texts = append(texts, p.Mine)
	}
	return strings.NewReplacer(paragraphBreak, " ", "\n", "/").Replace(joinPassages(texts))
}

func TestMergeText(t *testing.T) {
	for name, c := range map[string]struct{ base, mine, theirs, want string }{
		"far apart":                 {"a b c", "A b c", "a b C", "A b C"},
		"neighbours":                {"a b c", "A b c", "a B c", "A B c"},
		"interleaved":               {"a b c d", "A b C d", "a B c D", "A B C D"},
		"the same change":           {"a b c", "A B c", "a B C", "A B C"},
		"insertion beside a change": {"a b", "a x b", "A B", "A x B"},
		"removal beside a change":   {"a b c", "a c", "a b C", "a C"},
		"move and change":           {"a b c d", "b c d a", "a b C d", "b C d a"},
		"repeated paragraphs":       {"- a - b -", "- A - b -", "- a - B -", "- A - B -"},
		"lines of one paragraph":    {"a/b/c d", "A/b/c d", "a/B/c d", "A/B/c d"},
		"one paragraph":             {"a b c", "A x c", "a y C", "A <x|y> C"},
		"one line":                  {"a/b", "a/x", "a/y", "a/<x|y>"},
		"a line added by both":      {"a/b", "a/b/n", "a/x/n", "a/x/n"},
		"a paragraph added by both": {"a b", "n x b", "n a b", "n x b"},
		"added by both, and more":   {"a", "a n", "a n x", "a n x"},
		"changed by both, and more": {"a/b", "a/x", "a/x/y", "a/x/y"},
		"a change beside a clash":   {"a/b/c", "A/x/c", "a/y/C", "A/<x|y>/C"},
		"a shifted paragraph":       {"a b", "n A B", "x b", "n <A|x> B"},
		"removals that overlap":     {"a b c d", "a d", "a b", "a"},
		"added before a removal":    {"a b", "a", "a n b", "a n"},
		"a split beside a change":   {"a/b/c", "a b/c", "a/b/C", "a b/C"},
		"a join beside a change":    {"a b c", "a/b c", "a B c", "a/B c"},
		"a split at an insertion":   {"a/b", "a b", "a/n/b", "a n/b"},
		"CRLF":                      {"a/b c", "A\r/b\r/\r/c", "a/b C", "A/b C"},
		"removed and changed":       {"a b c", "a c", "a B c", "a <|B> c"},
		"insertions at one place":   {"a", "a x", "a y", "a <x|y>"},
		"insertion in a removal":    {"a b c", "c", "a x b c", "<|a x b> c"},
		"an empty base":             {"", "x", "y", "<x|y>"},
	} {
		if got := sketch(mergeText(prose(c.base), prose(c.mine), prose(c.theirs))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAMergeLosesNothingThatWasWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	scatter := func(lines []string) (text string) {
		for _, line := range lines {
			text += line + []string{"\n", paragraphBreak}[random.IntN(2)]
		}
		return clean(text)
	}
	edit := func(base []string, author string) (text string, written []string) {
		var edited []string
		for i, paragraph := range base {
			if random.IntN(4) == 0 {
				written = append(written, fmt.Sprint(author, i))
				edited = append(edited, fmt.Sprint(author, i))
			}
			if random.IntN(4) > 0 {
				edited = append(edited, paragraph)
			}
		}
		return scatter(edited), written
	}
	for range 5000 {
		paragraphs := make([]string, random.IntN(9))
		for i := range paragraphs {
			paragraphs[i] = fmt.Sprint(random.IntN(12))
		}
		base := scatter(paragraphs)
		mine, byMe := edit(paragraphs, "m")
		theirs, byThem := edit(paragraphs, "t")
		if got, _ := agreedText(mergeText(base, mine, base)); got != mine {
			t.Fatalf("%q edited alone to %q became %q", base, mine, got)
		}
		if got, _ := agreedText(mergeText(base, mine, mine)); got != mine {
			t.Fatalf("%q edited by both to %q became %q", base, mine, got)
		}
		merged := sketch(mergeText(base, mine, theirs))
		for _, paragraph := range slices.Concat(byMe, byThem) {
			if strings.Count(merged, paragraph) != 1 {
				t.Fatalf("%q, %q and %q merged to %q, which should have %s once", base, mine, theirs, merged, paragraph)
			}
		}
	}
}

// A fate is what the two edits do with one line of the base, and what must come of it. An empty text is no line.
type fate struct{ base, mine, theirs, want string }

func randomFate(random *rand.Rand, n int) fate {
	line := fmt.Sprintf("p%d+q%[1]d", n)
	mine, theirs := line+"+mine", line+"+theirs"
	fates := []fate{
		{line, line, line, line},
		{line, mine, line, mine},
		{line, line, theirs, theirs},
		{line, mine, mine, mine},
		{line, mine, theirs, "<" + mine + "|" + theirs + ">"},
		{line, "", line, ""},
		{line, line, "", ""},
		{line, "", "", ""},
		{"", line, "", line},
		{"", "", line, line},
		{"", line, line, line},
	}
	return fates[random.IntN(len(fates))]
}

// mayFollow rules out the neighbours that mean something else together: a line
// added beside a removed one replaces it, and two added at one place clash.
func (f fate) mayFollow(before fate) bool {
	oneAdds := func(f fate) bool { return f.base == "" && f.mine != f.theirs }
	replaces := func(a, b fate) bool { return a.base == "" && b.want == "" }
	return !replaces(f, before) && !replaces(before, f) && (!oneAdds(f) || !oneAdds(before))
}

func TestEachChangeIsTakenOnceAndOnlyClashesAreShown(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 5000 {
		separator := []string{" ", "/"}[round%2]
		var texts [4][]string
		last := fate{"x", "x", "x", "x"}
		for n := range random.IntN(12) {
			if f := randomFate(random, n); f.mayFollow(last) {
				for i, line := range []string{f.base, f.mine, f.theirs, f.want} {
					texts[i] = append(texts[i], strings.Fields(line)...)
				}
				last = f
			}
		}
		text := func(i int) string { return strings.Join(texts[i], separator) }
		if got := sketch(mergeText(prose(text(0)), prose(text(1)), prose(text(2)))); got != text(3) {
			t.Fatalf("%q, %q and %q merged to %q, want %q", text(0), text(1), text(2), got, text(3))
		}
	}
}

func TestALineThatBothEditsHaveIsThereOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 5000 {
		var base, mine, theirs string
		var inBoth []string
		for n := range random.IntN(10) {
			line, end := fmt.Sprint("line", n), []string{"\n", paragraphBreak}[random.IntN(2)]
			edit := func(author string) string {
				return []string{line + end, line + end, fmt.Sprint(author, n, end), fmt.Sprint(author, n, "\n", line, end), ""}[random.IntN(5)]
			}
			m, th := edit("mine"), edit("theirs")
			if strings.Contains(m, line) && strings.Contains(th, line) {
				inBoth = append(inBoth, line)
			}
			if mine, theirs = mine+m, theirs+th; random.IntN(3) > 0 { // otherwise it is new
				base += line + end
			}
		}
		merged := sketch(mergeText(base, mine, theirs))
		for _, line := range inBoth {
			if strings.Count(merged, line) != 1 {
				t.Fatalf("%q, %q and %q merged to %q, which should have %s once", base, mine, theirs, merged, line)
			}
		}
	}
}

func TestALongEditLeavesTheRestToMerge(t *testing.T) {
	var above, below string
	for i := range 500 {
		above, below = above+fmt.Sprint("x", i, " "), below+fmt.Sprint(" y", i)
	}
	if got := sketch(mergeText(prose("a b c"), prose(above+"a b c"+below), prose("a z c"))); got != above+"a z c"+below {
		t.Errorf("got %q", got)
	}
}

func TestSpansMarkTheNewWords(t *testing.T) {
	var got strings.Builder
	for _, s := range spansOf("bake for ten long minutes", "bake it for twenty long minutes") {
		if s.New {
			s.Text = "[" + s.Text + "]"
		}
		got.WriteString(s.Text)
	}
	if want := "bake [it] for [twenty] long minutes"; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
