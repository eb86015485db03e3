package main

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits, in characters. JSON takes up to six bytes for one, so the longest article fits in a record.
const (
	maxTitle   = 120
	maxSlug    = 60
	maxBody    = 50_000
	maxAuthor  = 60
	maxComment = 2_000
)

const paragraphBreak = "\n\n"

var (
	plainBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "", "\x00", "\uFFFD")
	blankLines  = regexp.MustCompile(`\n{3,}`)
	word        = regexp.MustCompile(`\S+`)
)

// clean gives a text the one form in which it is stored and compared. Browsers
// send CRLF, which would otherwise make every line look edited.
func clean(text string) string {
	lines := strings.Split(plainBreaks.Replace(strings.ToValidUTF8(text, "\uFFFD")), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRightFunc(line, unicode.IsSpace)
	}
	return strings.Trim(blankLines.ReplaceAllString(strings.Join(lines, "\n"), paragraphBreak), "\n")
}

func cleanLine(text string) string { return strings.Join(strings.Fields(clean(text)), " ") }

func split(text, separator string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, separator)
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) })
}

// slugOf returns an article's address: the words of its first title, in lower case.
func slugOf(title string) string {
	return shorten(strings.Join(wordsOf(strings.ToLower(title)), "-"), maxSlug)
}

// nthSlug returns the addresses for titles that have one slug, as C and C++ do: c, c-2, and so on.
func nthSlug(title string, n int) string {
	if n == 1 {
		return slugOf(title)
	}
	suffix := fmt.Sprint("-", n)
	return shorten(slugOf(title), maxSlug-len(suffix)) + suffix
}

func shorten(slug string, limit int) string {
	return strings.TrimRight(fmt.Sprintf("%.*s", limit, slug), "-")
}

// A mistake is something in a form that its author can mend.
type mistake string

func (m mistake) Error() string { return string(m) }

func checkLength(name, text string, limit int) error {
	if n := utf8.RuneCountInString(text); n > limit {
		return mistake(fmt.Sprintf("The %s has %d characters, and the limit is %d. Shorten it by %d.", name, n, limit, n-limit))
	}
	return nil
}

func checkGiven(name, text string, limit int) error {
	if text == "" {
		return mistake(fmt.Sprintf("The %s is empty.", name))
	}
	return checkLength(name, text, limit)
}

// A block is a paragraph, or a heading if it was one line that began with "# ".
type block struct {
	Text    string
	Heading bool
}

func blocksOf(text string) (blocks []block) {
	for _, paragraph := range split(clean(text), paragraphBreak) {
		if heading, ok := strings.CutPrefix(paragraph, "# "); ok && !strings.Contains(heading, "\n") {
			blocks = append(blocks, block{heading, true})
		} else {
			blocks = append(blocks, block{paragraph, false})
		}
	}
	return blocks
}

// A span is a run of words that an edit either kept or wrote.
type span struct {
	Text string
	New  bool
}

func spansOf(base, edited string) (spans []span) {
	words, done := word.FindAllStringIndex(edited, -1), 0
	var next int
	for _, p := range append(samePairs(word.FindAllString(base, -1), word.FindAllString(edited, -1)), pair{b: len(words)}) {
		if p.b > next {
			from, to := words[next][0], words[p.b-1][1]
			spans, done = append(spans, span{edited[done:from], false}, span{edited[from:to], true}), to
		}
		next = p.b + 1
	}
	return append(spans, span{edited[done:], false})
}
