package jsonscan

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
)

// A Node is a JSON value that keeps its spelling, and its name if it is a member of an object.
type Node[State any] struct {
	Text       []byte
	Children   []*Node[State] // the members or elements, in their order
	Name       string
	QuotedName []byte
	Hash       uint64 // the same for values that differ only in white space and the order of members
	State      State  // for the caller's own use
}

// Kind returns the first byte of an object, array or string, and zero for anything else, a nil Node too.
func (n *Node[State]) Kind() byte {
	if n != nil && (n.Text[0] == '{' || n.Text[0] == '[' || n.Text[0] == '"') {
		return n.Text[0]
	}
	return 0
}

// Members returns the children of an object, and none for anything else.
func (n *Node[State]) Members() []*Node[State] {
	if n.Kind() != '{' {
		return nil
	}
	return n.Children
}

// MemberHash is the same for members that have the same name and the same Hash.
func (n *Node[State]) MemberHash() uint64 {
	return maphash.Comparable(seed, [2]uint64{maphash.String(seed, n.Name), n.Hash})
}

// Parse reads the valid JSON value that text starts with. It makes one pass, however
// deeply the value nests, and the nodes share text's memory. It returns nil for no text.
func Parse[State any](text []byte) *Node[State] {
	if text == nil {
		return nil
	}
	text = skipSeparators(text)
	n := &Node[State]{Hash: uint64(text[0])}
	if text[0] != '{' && text[0] != '[' {
		n.Text = text[:scalarEnd(text)]
		n.Hash = maphash.Bytes(seed, n.Text)
		return n
	}
	rest := skipSeparators(text[1:])
	for rest[0] != '}' && rest[0] != ']' {
		var name []byte
		if text[0] == '{' {
			name = rest[:stringEnd(rest, 0)]
			rest = skipSeparators(rest[len(name):])
		}
		child := Parse[State](rest)
		n.add(name, child)
		rest = skipSeparators(rest[len(child.Text):])
	}
	n.Text = text[:len(text)-len(rest)+1]
	return n
}

// add appends a member, or an element if there is no name.
func (n *Node[State]) add(quotedName []byte, child *Node[State]) {
	n.Children = append(n.Children, child)
	if quotedName == nil {
		n.Hash = maphash.Comparable(seed, [2]uint64{n.Hash, child.Hash})
		return
	}
	child.Name, child.QuotedName = Unquote(quotedName), quotedName
	n.Hash += child.MemberHash()
}

func skipSeparators(text []byte) []byte {
	for text[0] <= ' ' || text[0] == ',' || text[0] == ':' {
		text = text[1:]
	}
	return text
}

func scalarEnd(text []byte) int {
	if text[0] == '"' {
		return stringEnd(text, 0)
	}
	if end := bytes.IndexAny(text, ",]} \t\r\n"); end >= 0 {
		return end
	}
	return len(text)
}

// Unquote decodes a valid JSON string as encoding/json does.
func Unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // it is valid
	return s
}
