package proxy

import (
	"iter"
	"slices"
	"strings"
)

// A verb is what one SQL statement does.
type verb uint8

const (
	setting verb = iota
	selecting
	changing
	beginning
	committing
	rollingBack
)

// A script is SQL text with the verb of each of its statements.
type script struct {
	text  string
	verbs []verb
}

// parse reads SQL. In MySQL's strings a backslash escapes.
func parse(text string, backslashes bool) script {
	s := script{text: text}
	var words []string
	for word := range tokens(text+"\n;", backslashes) {
		switch {
		case word != ";":
			words = append(words, word)
		case len(words) > 0:
			s.verbs, words = append(s.verbs, verbOf(words)), words[:0]
		}
	}
	return s
}

func (s *script) append(next script) {
	if s.text != "" {
		s.text += "; "
	}
	s.text += next.text
	s.verbs = append(s.verbs, next.verbs...)
}

// verbOf cannot see inside a stored function or a DO block.
func verbOf(words []string) verb {
	switch strings.ToUpper(words[0]) {
	case "BEGIN", "START":
		return beginning
	case "COMMIT", "END":
		return committing
	case "ROLLBACK", "ABORT":
		if slices.ContainsFunc(words, isOneOf("TO")) {
			return setting
		}
		return rollingBack
	case "SHOW":
		if slices.ContainsFunc(words, isOneOf("VARIABLES")) {
			return setting
		}
		return selecting
	case "SELECT", "VALUES", "TABLE", "EXPLAIN":
		return selecting
	case "WITH":
		return verbOfWith(words)
	case "SET":
		if len(words) > 1 && strings.EqualFold(words[1], "STATEMENT") { // MariaDB: SET STATEMENT ... FOR statement
			return verbOfWith(words[slices.IndexFunc(words, isOneOf("FOR"))+1:])
		}
		return setting
	case "RESET", "DISCARD", "DEALLOCATE", "CLOSE", "UNLISTEN", "USE", "SAVEPOINT", "RELEASE", "KILL", "DO":
		return setting
	}
	return changing
}

// verbOfWith looks for a change anywhere in a statement. FOR UPDATE and FOR NO KEY UPDATE are none.
func verbOfWith(words []string) verb {
	changes, locks := isOneOf("INSERT", "UPDATE", "DELETE", "MERGE"), isOneOf("FOR", "KEY")
	for i, word := range words {
		if changes(word) && (i == 0 || !locks(words[i-1])) {
			return changing
		}
	}
	return selecting
}

func isOneOf(keywords ...string) func(string) bool {
	return func(word string) bool {
		return slices.ContainsFunc(keywords, func(keyword string) bool { return strings.EqualFold(word, keyword) })
	}
}

// tokens yields the words and semicolons of SQL, outside quotes and comments.
func tokens(text string, backslashes bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			n := tokenLength(text, backslashes)
			if (text[0] == ';' || isWordByte(text[0])) && !yield(text[:n]) {
				return
			}
			text = text[n:]
		}
	}
}

func tokenLength(text string, backslashes bool) int {
	switch c := text[0]; {
	case c == '\'' || c == '"' || c == '`':
		return quotedLength(text, backslashes && c != '`')
	case strings.HasPrefix(text, "--"):
		return lengthUpTo(text, "\n")
	case strings.HasPrefix(text, "/*"):
		return lengthUpTo(text, "*/")
	case strings.HasPrefix(text, "$$"):
		return lengthUpTo(text, "$$")
	}
	n := 0
	for n < len(text) && isWordByte(text[n]) {
		n++
	}
	return max(n, 1)
}

func isWordByte(c byte) bool {
	return c == '_' || ('0' <= c && c <= '9') || ('a' <= c|0x20 && c|0x20 <= 'z')
}

func quotedLength(text string, backslashes bool) int {
	for i := 1; i < len(text); i++ {
		if text[i] == text[0] {
			return i + 1
		}
		if backslashes && text[i] == '\\' {
			i++
		}
	}
	return len(text)
}

// lengthUpTo measures what opens with two bytes and closes with end.
func lengthUpTo(text, end string) int {
	_, rest, _ := strings.Cut(text[2:], end)
	return len(text) - len(rest)
}

// request classifies a script that is sent inside a transaction, or outside any.
func (s script) request(inTransaction bool, body []byte) Request {
	r := Request{Kind: Session, Text: s.text, Body: body, Transaction: inTransaction || slices.Contains(s.verbs, beginning)}
	for _, v := range s.verbs {
		switch {
		case v == committing && inTransaction, v == changing && !inTransaction:
			r.Kind = Write
		case v == beginning, inTransaction:
			r.Kind = max(r.Kind, Step)
		case v == selecting:
			r.Kind = max(r.Kind, Read)
		}
		inTransaction = v == beginning || (inTransaction && v != committing && v != rollingBack)
	}
	return r
}
