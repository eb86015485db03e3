package main

import (
	"cmp"
	"slices"
)

// A chunk is the same stretch of lines in the base and in both edits.
type chunk struct{ base, mine, theirs []string }

func settled(lines []string) chunk { return chunk{mine: lines, theirs: lines} }

func (c chunk) clashes() bool { return !slices.Equal(c.mine, c.theirs) }

// merge is diff3: it cuts the texts at the lines that both edits have, and merges what lies between.
// Each chunk of the result is settled or a clash. Unlike diff3 it also cuts at a line that both
// added, which is therefore taken once, and it lets changes to neighbouring lines stand.
func (c chunk) merge() (merged []chunk) {
	mine, theirs := newEdit(c.base, c.mine), newEdit(c.base, c.theirs)
	var base int
	var next pair
	for _, p := range samePairs(c.mine, c.theirs) {
		from, to := max(base, mine.from[p.a], theirs.from[p.b]), min(mine.to[p.a], theirs.to[p.b])
		if from > to || mine.kept[p.a] != theirs.kept[p.b] || (from == to && mine.kept[p.a]) {
			continue // the edits disagree on where the line stands in the base
		}
		before := chunk{c.base[base:from], c.mine[next.a:p.a], c.theirs[next.b:p.b]}
		from, to = paragraphAfter(c.base, from, to, min(breaksIn(before.mine), breaksIn(before.theirs))-breaksIn(before.base))
		before.base = c.base[base:from]
		merged = append(append(merged, before.mergeChanges()...), settled(c.mine[p.a:p.a+1]))
		base, next = to, pair{p.a + 1, p.b + 1}
	}
	return append(merged, chunk{c.base[base:], c.mine[next.a:], c.theirs[next.b:]}.mergeChanges()...)
}

// paragraphAfter narrows base[from:to] to the paragraph that follows so many breaks. A line
// that both edits added may replace what both removed there, but never a break.
func paragraphAfter(base []string, from, to, breaks int) (int, int) {
	for ; ; breaks-- {
		i := slices.Index(base[from:to], "")
		switch {
		case i < 0:
			return from, to
		case breaks <= 0:
			return from, from + i
		}
		from += i + 1
	}
}

func breaksIn(lines []string) (n int) {
	for _, line := range lines {
		if line == "" {
			n++
		}
	}
	return n
}

// An edit says where each of its lines stands: line i is in the place of base[from[i]:to[i]],
// which is the line itself if it was kept, and otherwise what has been removed around it.
type edit struct {
	from, to []int
	kept     []bool
}

func newEdit(base, edited []string) (e edit) {
	add := func(from, to int, kept bool) {
		e.from, e.to, e.kept = append(e.from, from), append(e.to, to), append(e.kept, kept)
	}
	var next pair
	for _, p := range append(align(base, edited, samePairs, similarPairs), pair{len(base), len(edited)}) {
		for range p.b - next.b {
			add(next.a, p.a, false)
		}
		if p.a < len(base) {
			add(p.a, p.a+1, base[p.a] == edited[p.b])
		}
		next = pair{p.a + 1, p.b + 1}
	}
	return e
}

// mergeChanges takes each change that no change of the other edit overlaps.
func (c chunk) mergeChanges() (merged []chunk) {
	if !c.clashes() {
		return []chunk{settled(c.mine)}
	}
	done := 0
	for _, r := range regions(diff(c.base, c.mine), diff(c.base, c.theirs)) {
		merged, done = append(append(merged, settled(c.base[done:r.from])), r.resolve(c.base)...), r.to
	}
	return append(merged, settled(c.base[done:]))
}

// A region is a part of the base, with the changes that touch it and no other.
type region struct {
	from, to     int
	mine, theirs []change
}

// regions groups the changes that overlap, or insert at one place. Neighbours stay apart.
func regions(mine, theirs []change) (grouped []region) {
	var all []region
	for _, c := range mine {
		all = append(all, region{from: c.from, to: c.to, mine: []change{c}})
	}
	for _, c := range theirs {
		all = append(all, region{from: c.from, to: c.to, theirs: []change{c}})
	}
	slices.SortStableFunc(all, func(a, b region) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	for _, r := range all {
		if n := len(grouped); n == 0 || !grouped[n-1].absorb(r) {
			grouped = append(grouped, r)
		}
	}
	return grouped
}

// absorb takes in a region that starts no earlier, if the two collide.
func (r *region) absorb(next region) bool {
	if next.from >= r.to && next.to != r.from {
		return false
	}
	r.to = max(r.to, next.to)
	r.mine, r.theirs = append(r.mine, next.mine...), append(r.theirs, next.theirs...)
	return true
}

func (r region) resolve(base []string) []chunk {
	c := chunk{base[r.from:r.to], apply(base, r.from, r.to, r.mine), apply(base, r.from, r.to, r.theirs)}
	writes := func(c change) bool { return len(c.text) > 0 }
	switch {
	case r.mine == nil:
		return []chunk{settled(c.theirs)}
	case r.theirs == nil:
		return []chunk{settled(c.mine)}
	case !slices.ContainsFunc(slices.Concat(r.mine, r.theirs), writes):
		return nil // removals that overlap
	}
	return c.withoutBlankEnds()
}

// withoutBlankEnds takes the paragraph breaks around a clash out of it.
func (c chunk) withoutBlankEnds() []chunk {
	var before, after []string
	trim := func(lines []string) []string {
		for len(lines) > 0 && lines[0] == "" {
			before, lines = []string{""}, lines[1:]
		}
		for len(lines) > 0 && lines[len(lines)-1] == "" {
			after, lines = []string{""}, lines[:len(lines)-1]
		}
		return lines
	}
	c.mine, c.theirs = trim(c.mine), trim(c.theirs)
	if !slices.ContainsFunc(c.base, func(line string) bool { return line != "" }) && (len(c.mine) == 0 || len(c.theirs) == 0) {
		c = settled(slices.Concat(c.mine, c.theirs)) // one of the two added only a break
	}
	return []chunk{settled(before), c, settled(after)}
}
