package txguard

import (
	"iter"
	"regexp"
	"strings"
)

// A statement is its tokens without comments, up to and with a semicolon.
type statement []string

func (s statement) startsWith(tokens string) bool {
	for _, token := range s {
		first, rest, more := strings.Cut(tokens, " ")
		if same := strings.EqualFold(token, first); !same || !more {
			return same
		}
		tokens = rest
	}
	return false
}

func (s statement) contains(tokens string) bool {
	for i := range s {
		if s[i:].startsWith(tokens) {
			return true
		}
	}
	return false
}

// assigns reports whether a SET gives a value to a setting, however that is scoped or quoted.
func (s statement) assigns(setting string) bool {
	for i := 2; i < len(s); i++ {
		isUsers := s[i-2] == "@" && (i < 3 || s[i-3] != "@")
		if !isUsers && strings.EqualFold(strings.Trim(s[i-1], "'\"`"), setting) && (s[i] == "=" || s[i] == ":") {
			return true
		}
	}
	return false
}

// A syntax says where a server's strings and comments end.
type syntax struct {
	quotes    string
	escapesIn string // the quotes within which a backslash escapes
	lineEnds  string
	postgres  bool // E'' and dollar quotes; comments nest
	mysql     bool // # comments, and comments that are executed; -- needs a space
}

// statements yields those that are not empty. Each is valid until the next.
func (x syntax) statements(sql string) iter.Seq[statement] {
	return func(yield func(statement) bool) {
		var s statement
		for rest := sql; rest != "" || len(s) > 0; {
			if n := x.gap(rest); n > 0 {
				rest = rest[n:]
				continue
			}
			if rest != "" && rest[0] != ';' {
				n := x.token(rest)
				s, rest = append(s, rest[:n]), rest[n:]
				continue
			}
			if len(s) > 0 && !yield(append(s, ";")) {
				return
			}
			s, rest = s[:0], strings.TrimPrefix(rest, ";")
		}
	}
}

// gap measures the white space or comment that text starts with, if any.
func (x syntax) gap(text string) int {
	const byteOrderMark = "\ufeff"
	starts := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	switch {
	case text == "":
		return 0
	case text[0] <= ' ':
		return 1
	case starts(byteOrderMark):
		return len(byteOrderMark)
	case starts("--") && (!x.mysql || len(text) == 2 || text[2] <= ' '), x.mysql && starts("#"):
		if n := strings.IndexAny(text, x.lineEnds); n >= 0 {
			return n
		}
		return len(text)
	case x.mysql && (starts("/*!") || starts("/*M!")):
		return 0
	case starts("/*"):
		return x.comment(text)
	}
	return 0
}

func (x syntax) comment(text string) int {
	for i, depth := 2, 1; i+1 < len(text); i++ {
		switch pair := text[i : i+2]; {
		case pair == "*/" && depth == 1:
			return i + 2
		case pair == "*/":
			i, depth = i+1, depth-1
		case pair == "/*" && x.postgres:
			i, depth = i+1, depth+1
		}
	}
	return len(text)
}

var dollarQuote = regexp.MustCompile(`^\$([A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)

// token measures the string, word or other character that text starts with.
func (x syntax) token(text string) int {
	switch c := text[0]; {
	case strings.IndexByte(x.quotes, c) >= 0:
		return quoted(text, strings.IndexByte(x.escapesIn, c) >= 0)
	case x.postgres && (strings.HasPrefix(text, "E'") || strings.HasPrefix(text, "e'")):
		return escapedString(text)
	case x.postgres && c == '$':
		if quote := dollarQuote.FindString(text); quote != "" {
			_, rest, _ := strings.Cut(text[len(quote):], quote)
			return len(text) - len(rest)
		}
	}
	n := 0
	for n < len(text) && isWordByte(text[n]) {
		n++
	}
	return max(n, 1)
}

// continuation is what joins a string to the next part of it, on a later line.
var continuation = regexp.MustCompile(`^(?:[ \t\f\v]|--[^\n\r]*)*[\n\r](?:[ \t\f\v\n\r]|--[^\n\r]*[\n\r])*'`)

// escapedString measures an E string, whose later parts have escapes too.
func escapedString(text string) int {
	for n := 1; ; {
		n += quoted(text[n:], true)
		gap := continuation.FindString(text[n:])
		if gap == "" {
			return n
		}
		n += len(gap) - 1
	}
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || ('0' <= c && c <= '9') || ('a' <= c|0x20 && c|0x20 <= 'z')
}

func quoted(text string, backslashes bool) int {
	if text[0] == '[' {
		_, rest, _ := strings.Cut(text, "]")
		return len(text) - len(rest)
	}
	for i := 1; i < len(text); i++ {
		switch closes := text[i] == text[0]; {
		case closes && i+1 < len(text) && text[i+1] == text[0], backslashes && text[i] == '\\':
			i++
		case closes:
			return i + 1
		}
	}
	return len(text)
}
