package main

import (
	"slices"
	"strings"
)

// A passage is a stretch of a merged text. Unless the edits clash there, Mine
// and Theirs are equal, and each of their lines ends in a line break.
type passage struct {
	Base, Mine, Theirs string
	InParagraph        bool // a clash that begins or ends within a paragraph
}

func (p passage) Clashes() bool { return p.Mine != p.Theirs }

// Both returns the two versions of a clash, one after the other.
func (p passage) Both() string {
	if p.InParagraph {
		return clean(p.Theirs + "\n" + p.Mine)
	}
	return clean(p.Theirs + paragraphBreak + p.Mine)
}

// mergeText merges two edits of a text, line by line.
func mergeText(base, mine, theirs string) (passages []passage) {
	var agreed []string
	flush := func() {
		if text := strings.Join(agreed, "\n") + "\n"; len(agreed) > 0 {
			passages, agreed = append(passages, passage{Mine: text, Theirs: text}), nil
		}
	}
	for _, c := range (chunk{linesOf(base), linesOf(mine), linesOf(theirs)}).merge() {
		if !c.clashes() {
			agreed = append(agreed, c.mine...)
			continue
		}
		flush()
		passages = append(passages, passage{Base: strings.Join(c.base, "\n"), Mine: strings.Join(c.mine, "\n"), Theirs: strings.Join(c.theirs, "\n")})
	}
	flush()
	for i := range passages {
		passages[i].InParagraph = (i > 0 && !strings.HasSuffix("\n"+passages[i-1].Mine, paragraphBreak)) ||
			(i+1 < len(passages) && !strings.HasPrefix(passages[i+1].Mine, "\n"))
	}
	return passages
}

// linesOf ends the last paragraph with a blank line like the others, so that it is added or removed as they are.
func linesOf(text string) []string { return append(split(clean(text), "\n"), "") }

// agreedText returns the merged text, if nothing in it clashes.
func agreedText(passages []passage) (string, bool) {
	if slices.ContainsFunc(passages, passage.Clashes) {
		return "", false
	}
	var texts []string
	for _, p := range passages {
		texts = append(texts, p.Mine)
	}
	return joinPassages(texts), true
}

// joinPassages starts each text on a line of its own.
func joinPassages(texts []string) string {
	var b strings.Builder
	for _, text := range texts {
		if b.WriteString(text); text != "" && !strings.HasSuffix(text, "\n") {
			b.WriteByte('\n')
		}
	}
	return clean(b.String())
}
