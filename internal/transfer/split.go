package transfer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/versa-store/versa"
)

// DecodeText drops a byte order mark, and turns the UTF-16 that has one into UTF-8.
func DecodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// A LineError is a fault in an imported file. It is a [versa.ErrInvalid].
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string   { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() []error { return []error{versa.ErrInvalid, e.Err} }

// A splitter finds the objects in a text, whether they follow one another or
// fill an array. Unlike encoding/json's Decoder it bounds the size of each,
// knows their lines, and takes the deepest value inside a line's own braces.
type splitter struct {
	in    *bufio.Reader
	limit int // of an object's bytes
	visit func(object []byte, line int) error
	line  int
	text  []byte
}

// maxDepth allows for a line's braces and a receipt's brackets.
const maxDepth = versa.MaxValueDepth + 2

// eachObject visits each valid JSON object of a text, with the line on which it
// starts, and stops at the first error. The object lasts only until visit returns.
func eachObject(r io.Reader, limit int, visit func(object []byte, line int) error) error {
	s := &splitter{in: bufio.NewReaderSize(DecodeText(r), 64<<10), limit: limit, visit: visit, line: 1}
	for {
		next, err := s.nextRune()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case next == '[':
			err = s.array()
		default:
			err = s.object(next, "a JSON object")
		}
		if err != nil {
			return err
		}
	}
}

// nextRune reads the next character that is not white space.
func (s *splitter) nextRune() (rune, error) {
	for {
		r, _, err := s.in.ReadRune()
		if r == '\n' {
			s.line++
		} else if r != ' ' && r != '\t' && r != '\r' {
			return r, err
		}
	}
}

// array visits the elements that follow an opening bracket. Objects and commas take turns.
func (s *splitter) array() error {
	for turn, wanted := 0, "a JSON object"; ; turn++ {
		next, err := s.nextRune()
		switch afterObject := turn%2 == 1; {
		case errors.Is(err, io.EOF):
			return &LineError{s.line, errors.New("the file ends before the array's closing ]")}
		case err != nil, next == ']' && (turn == 0 || afterObject):
			return err
		case afterObject && next != ',':
			return s.unexpected(next, "a comma or the array's closing ]")
		case afterObject:
			wanted = "the JSON object that must follow a comma"
		default:
			if err := s.object(next, wanted); err != nil {
				return err
			}
		}
	}
}

// object visits the object whose first character has just been read.
func (s *splitter) object(first rune, wanted string) error {
	if first != '{' {
		return s.unexpected(first, wanted)
	}
	line := s.line
	switch err := s.readObject(); {
	case err != nil:
		return err
	case !utf8.Valid(s.text):
		return &LineError{line, errors.New("the text is not UTF-8; save the file in that encoding")}
	case !gjson.ValidBytes(s.text):
		return s.syntaxErrorOr(line, errors.New("not JSON"))
	}
	return s.visit(s.text, line)
}

func (s *splitter) unexpected(found rune, wanted string) error {
	return &LineError{s.line, fmt.Errorf("found %q in place of %s", found, wanted)}
}

// readObject reads the rest of an object into s.text, by counting its brackets.
func (s *splitter) readObject() error {
	start := s.line
	s.text = append(s.text[:0], '{')
	for depth, inString, escaped := 1, false, false; depth > 0; {
		b, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return s.syntaxErrorOr(start, errors.New("the file ends before this object does"))
		case err != nil:
			return err
		case len(s.text) >= s.limit:
			return s.syntaxErrorOr(start, fmt.Errorf("the object is too large: it runs past %d bytes", s.limit))
		case depth > maxDepth:
			return &LineError{start, fmt.Errorf("the object nests more than %d deep", versa.MaxValueDepth)}
		case escaped:
			escaped = false
		case inString:
			inString, escaped = b != '"', b == '\\'
		case b == '"':
			inString = true
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
		if s.text = append(s.text, b); b == '\n' {
			s.line++
		}
	}
	return nil
}

// syntaxErrorOr prefers a syntax error in what was read, since a missing quotation mark
// or brace makes an object seem to swallow the lines after it.
func (s *splitter) syntaxErrorOr(start int, otherwise error) error {
	var syntax *json.SyntaxError
	if err := json.NewDecoder(bytes.NewReader(s.text)).Decode(new(json.RawMessage)); !errors.As(err, &syntax) {
		return &LineError{start, otherwise}
	}
	if lines := bytes.Count(s.text[:max(0, syntax.Offset-1)], []byte("\n")); lines > 0 {
		return &LineError{start, fmt.Errorf("the object that starts here is not JSON: on line %d, %w", start+lines, syntax)}
	}
	return &LineError{start, fmt.Errorf("not JSON: %w", syntax)}
}
