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
	line  int
	place place
	text  []byte
}

// A place is where the splitter stands between objects.
type place int

const (
	outside place = iota
	afterBracket
	afterElement
	afterComma
)

// maxDepth allows for a line's braces and a receipt's brackets.
const maxDepth = versa.MaxValueDepth + 2

func newSplitter(r io.Reader, limit int) *splitter {
	return &splitter{in: bufio.NewReaderSize(DecodeText(r), 64<<10), limit: limit, line: 1}
}

// next returns a valid JSON object and the line on which it starts, or io.EOF.
// The text lasts until the next call.
func (s *splitter) next() (text []byte, line int, err error) {
	if err := s.seekObject(); err != nil {
		return nil, 0, err
	}
	line = s.line
	if err := s.readObject(); err != nil {
		return nil, line, err
	}
	switch {
	case !utf8.Valid(s.text):
		return nil, line, &LineError{line, errors.New("the text is not UTF-8; save the file in that encoding")}
	case !gjson.ValidBytes(s.text):
		return nil, line, s.syntaxErrorOr(line, errors.New("not JSON"))
	}
	return s.text, line, nil
}

// seekObject reads up to and including an object's opening brace.
func (s *splitter) seekObject() error {
	for {
		b, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && s.place != outside:
			return &LineError{s.line, errors.New("the file ends before the array's closing ]")}
		case err != nil:
			return err
		case b == '\n':
			s.line++
		case b == ' ' || b == '\t' || b == '\r':
		case b == '{' && s.place != afterElement:
			if s.place != outside {
				s.place = afterElement
			}
			return nil
		case b == '[' && s.place == outside:
			s.place = afterBracket
		case b == ',' && s.place == afterElement:
			s.place = afterComma
		case b == ']' && (s.place == afterBracket || s.place == afterElement):
			s.place = outside
		default:
			return s.unexpected()
		}
	}
}

func (s *splitter) unexpected() error {
	_ = s.in.UnreadByte() // one has just been read
	found, _, _ := s.in.ReadRune()
	wanted := "a JSON object"
	switch s.place {
	case afterElement:
		wanted = "a comma or the array's closing ]"
	case afterComma:
		wanted = "the JSON object that must follow a comma"
	}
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
