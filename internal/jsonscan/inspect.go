// Package jsonscan answers the questions about JSON text that a decoder hides:
// whether every parser would read it alike, what its numbers are exactly, and how
// each of its parts is spelt.
package jsonscan

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strconv"
	"unicode/utf16"
)

// Beyond these, one of the servers' parsers refuses a value or loses its numbers.
const (
	regularDepth    = 30
	regularNumber   = 40
	regularExponent = 250
)

var seed = maphash.MakeSeed()

// Inspect returns how deeply text nests, and whether it is irregular as
// driver.Row defines that. It takes any bytes, but its answers mean something
// only for valid JSON.
func Inspect(text []byte) (depth int, irregular bool) {
	var (
		names  = make([]uint64, 0, 32) // hashes of the members of each open object
		starts = make([]int, 0, 8)     // where each open object or array begins in names
	)
	for i := 0; i < len(text); {
		end := i + 1
		switch text[i] {
		case '{', '[':
			starts = append(starts, len(names))
			depth = max(depth, len(starts))
		case '}', ']':
			if last := len(starts) - 1; last >= 0 {
				irregular = irregular || repeats(names[starts[last]:])
				names, starts = names[:starts[last]], starts[:last]
			}
		case '"':
			end = stringEnd(text, i)
			escaped := bytes.IndexByte(text[i:end], '\\') >= 0
			if isName(text[end:]) {
				names = append(names, maphash.Bytes(seed, text[i:end]))
				irregular = irregular || escaped
			} else if escaped {
				irregular = irregular || hasOddEscape(text[i:end])
			}
		case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			end = numberEnd(text, i)
			irregular = irregular || isOddNumber(text[i:end])
		}
		i = end
	}
	return depth, irregular || depth > regularDepth
}

func repeats(names []uint64) bool {
	slices.Sort(names)
	return len(slices.Compact(names)) < len(names)
}

// stringEnd returns the index after the string that opens at text[start].
func stringEnd(text []byte, start int) int {
	for i := start + 1; ; i++ {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return len(text)
		}
		i += n
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// isName reports whether the string before rest names a member.
func isName(rest []byte) bool {
	for _, c := range rest {
		if c > ' ' {
			return c == ':'
		}
	}
	return false
}

// hasOddEscape reports whether a string holds \u0000 or half a surrogate pair.
func hasOddEscape(text []byte) bool {
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		switch r := escapedRune(text[i:]); {
		case r == 0:
			return true
		case !utf16.IsSurrogate(r):
			i++
		case utf16.DecodeRune(r, escapedRune(text[i+6:])) == '\uFFFD':
			return true
		default:
			i += 11
		}
	}
	return false
}

// escapedRune decodes the \uXXXX that text starts with, or returns -1.
func escapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	r, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(r)
}

func numberEnd(text []byte, i int) int {
	for ; i < len(text); i++ {
		if c := text[i]; (c < '0' || c > '9') && c != '.' && c != 'e' && c != 'E' && c != '+' && c != '-' {
			break
		}
	}
	return i
}

func isOddNumber(text []byte) bool {
	if len(text) > regularNumber {
		return true
	}
	for i, c := range text {
		if c == 'e' || c == 'E' {
			exponent, err := strconv.Atoi(string(text[i+1:]))
			return err != nil || exponent > regularExponent || exponent < -regularExponent
		}
	}
	return false
}
