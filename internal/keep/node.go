package keep

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
)

// A node is a JSON value, and its name if it is a member of an object.
type node struct {
	text       []byte
	children   []*node
	name       string
	quotedName []byte
	position   int    // among its siblings
	hash       uint64 // the same for values that differ only in the order of members
	carried    *label // set if it is an unknown member, now in the edited value
	revived    bool   // it is a zero value that is there only to hold carried members
	grafted    bool   // it is an edited member that a stored one has been matched with
}

// kind returns the first byte of an object, array or string, and zero for anything else.
func (n *node) kind() byte {
	if c := n.text[0]; c == '{' || c == '[' || c == '"' {
		return c
	}
	return 0
}

// appendTo writes n without the carried members that are dropped, and the revived
// ones that then hold none. It reports whether it wrote any carried member.
func (n *node) appendTo(out []byte, dropped map[label]bool) (_ []byte, carries bool) {
	if n.carried != nil || len(n.children) == 0 {
		return append(out, n.text...), n.carried != nil
	}
	out = append(out, n.text[0])
	start := len(out)
	for _, child := range n.children {
		if child.carried != nil && dropped[*child.carried] {
			continue
		}
		longer := out
		if len(out) > start {
			longer = append(longer, ',')
		}
		if child.quotedName != nil {
			longer = append(append(longer, child.quotedName...), ':')
		}
		if longer, holds := child.appendTo(longer, dropped); holds || !child.revived {
			out, carries = longer, carries || holds
		} else {
			out = longer[:len(out)]
		}
	}
	return append(out, n.text[len(n.text)-1]), carries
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
