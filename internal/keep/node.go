package keep

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
)

// A node is a JSON value, and its name if it is a member of an object.
type node struct {
	text          []byte
	children      []*node
	name          string
	quotedName    []byte
	position      int    // among its siblings
	hash          uint64 // the same for values that differ only in the order of members
	restored      *group // set if it is an unknown member that was copied into the edited value
	isPlaceholder bool   // it is a zero value that is there only to hold restored members
	matched       bool   // it is an edited member that has been matched with a stored one
}

// kind returns the first byte of an object, array or string, and zero for anything else.
func (n *node) kind() byte {
	if c := n.text[0]; c == '{' || c == '[' || c == '"' {
		return c
	}
	return 0
}

// appendTo writes n without the restored members that are dropped, and the
// placeholders that then hold none. It reports whether it wrote any restored member.
func (n *node) appendTo(out []byte, dropped map[group]bool) (_ []byte, hasRestored bool) {
	if n.restored != nil || len(n.children) == 0 {
		return append(out, n.text...), n.restored != nil
	}
	out = append(out, n.text[0])
	start := len(out)
	for _, child := range n.children {
		if child.restored != nil && dropped[*child.restored] {
			continue
		}
		longer := out
		if len(out) > start {
			longer = append(longer, ',')
		}
		if child.quotedName != nil {
			longer = append(append(longer, child.quotedName...), ':')
		}
		if longer, holds := child.appendTo(longer, dropped); holds || !child.isPlaceholder {
			out, hasRestored = longer, hasRestored || holds
		} else {
			out = longer[:len(out)]
		}
	}
	return append(out, n.text[len(n.text)-1]), hasRestored
}

var seed = maphash.MakeSeed()

// A feature is a member's name with the hash of its value.
type feature struct {
	name string
	hash uint64
}

func (n *node) feature() feature { return feature{n.name, n.hash} }

// parse reads valid JSON in one pass. It returns nil for no text.
func parse(text []byte) *node {
	if text == nil {
		return nil
	}
	return (&parser{text}).value()
}

type parser struct{ rest []byte }

func (p *parser) value() *node {
	p.skipSeparators()
	n, start := new(node), p.rest
	if c := p.rest[0]; c == '{' || c == '[' {
		p.children(n, c == '{')
		n.text = start[:len(start)-len(p.rest)]
		return n
	}
	n.text = p.scalar()
	n.hash = maphash.Bytes(seed, n.text)
	return n
}

func (p *parser) children(parent *node, named bool) {
	parent.hash, p.rest = uint64(p.rest[0]), p.rest[1:]
	for p.skipSeparators(); p.rest[0] != '}' && p.rest[0] != ']'; p.skipSeparators() {
		var quotedName []byte
		if named {
			quotedName = p.scalar()
		}
		child := p.value()
		if child.position = len(parent.children); named {
			child.name, child.quotedName = unquote(quotedName), quotedName
			parent.hash += maphash.Comparable(seed, child.feature())
		} else {
			parent.hash = maphash.Comparable(seed, [2]uint64{parent.hash, child.hash})
		}
		parent.children = append(parent.children, child)
	}
	p.rest = p.rest[1:]
}

func (p *parser) skipSeparators() {
	for p.rest[0] <= ' ' || p.rest[0] == ',' || p.rest[0] == ':' {
		p.rest = p.rest[1:]
	}
}

func (p *parser) scalar() (text []byte) {
	end := 1
	if p.rest[0] == '"' {
		for ; p.rest[end] != '"'; end++ {
			if p.rest[end] == '\\' {
				end++
			}
		}
		end++
	} else if end = bytes.IndexAny(p.rest, ",]} \t\r\n"); end < 0 {
		end = len(p.rest)
	}
	text, p.rest = p.rest[:end], p.rest[end:]
	return text
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // it is valid
	return s
}
