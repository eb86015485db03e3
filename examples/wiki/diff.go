package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// A pair is the position of an item in one list, and of its counterpart in another.
type pair struct{ a, b int }

// samePairs returns a longest common subsequence, without blank items.
func samePairs(a, b []string) (pairs []pair) {
	sharedA, inA := shared(a, b)
	sharedB, inB := shared(b, a)
	var i, j int
	for _, d := range append(lcs.DiffLines(sharedA, sharedB), lcs.Diff{Start: len(sharedA)}) {
		for ; i < d.Start; i, j = i+1, j+1 {
			pairs = append(pairs, pair{inA[i], inB[j]})
		}
		i, j = d.End, d.ReplEnd
	}
	return pairs
}

// shared returns the items that could be paired, and their positions. The
// library settles for a rough answer after a hundred differences, and would count the rest.
func shared(items, others []string) (found []string, positions []int) {
	inOthers := setOf(others)
	for i, item := range items {
		if item != "" && inOthers[item] {
			found, positions = append(found, item), append(positions, i)
		}
	}
	return found, positions
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// maxComparisons bounds the work on a long stretch that is all new. It is then one change.
const maxComparisons = 2500

// similarPairs pairs the lines that share half their words, the most alike first, as far as they keep their order.
func similarPairs(a, b []string) (pairs []pair) {
	if len(a)*len(b) > maxComparisons {
		return nil
	}
	var candidates []pair
	likeness := map[pair]float64{}
	wordsOfB := wordSets(b)
	for i, words := range wordSets(a) {
		for j, others := range wordsOfB {
			if share := sharedShare(words, others); share >= 0.5 {
				candidates, likeness[pair{i, j}] = append(candidates, pair{i, j}), share
			}
		}
	}
	slices.SortStableFunc(candidates, func(p, q pair) int { return cmp.Compare(likeness[q], likeness[p]) })
	for _, p := range candidates {
		if !slices.ContainsFunc(pairs, func(q pair) bool { return (p.a-q.a)*(p.b-q.b) <= 0 }) {
			pairs = append(pairs, p)
		}
	}
	slices.SortFunc(pairs, func(p, q pair) int { return p.a - q.a })
	return pairs
}

func wordSets(lines []string) (sets []map[string]bool) {
	for _, line := range lines {
		sets = append(sets, setOf(wordsOf(strings.ToLower(line))))
	}
	return sets
}

// sharedShare is the Dice coefficient of two sets: 1 if they are the same, and 0 if they are disjoint or empty.
func sharedShare(a, b map[string]bool) float64 {
	if len(a) > len(b) {
		a, b = b, a
	}
	var both float64
	for word := range a {
		if b[word] {
			both++
		}
	}
	return 2 * both / float64(max(1, len(a)+len(b)))
}

// blankPairs pairs blank lines in turn. They are all alike, so they only say where paragraphs end.
func blankPairs(a, b []string) (pairs []pair) {
	for next := (pair{}); ; {
		i, j := slices.Index(a[next.a:], ""), slices.Index(b[next.b:], "")
		if i < 0 || j < 0 {
			return pairs
		}
		pairs = append(pairs, pair{next.a + i, next.b + j})
		next = pair{next.a + i + 1, next.b + j + 1}
	}
}

// align pairs what the first matcher finds, and leaves the gaps to the others in turn.
func align(a, b []string, matchers ...func(a, b []string) []pair) (pairs []pair) {
	if len(matchers) == 0 || len(a) == 0 || len(b) == 0 {
		return nil
	}
	var next pair
	for _, p := range append(matchers[0](a, b), pair{len(a), len(b)}) {
		for _, q := range align(a[next.a:p.a], b[next.b:p.b], matchers[1:]...) {
			pairs = append(pairs, pair{next.a + q.a, next.b + q.b})
		}
		pairs, next = append(pairs, p), pair{p.a + 1, p.b + 1}
	}
	return pairs[:len(pairs)-1]
}

// A change replaces base[from:to] with text. An insertion has from == to.
type change struct {
	from, to int
	text     []string
}

// diff returns the changes that turn base into edited, in order. A line that was reworded is a change of its own.
func diff(base, edited []string) (changes []change) {
	var next pair
	for _, p := range append(align(base, edited, samePairs, similarPairs, blankPairs), pair{len(base), len(edited)}) {
		if p != next {
			changes = append(changes, change{next.a, p.a, edited[next.b:p.b]})
		}
		if p.a < len(base) && base[p.a] != edited[p.b] {
			changes = append(changes, change{p.a, p.a + 1, edited[p.b : p.b+1]})
		}
		next = pair{p.a + 1, p.b + 1}
	}
	return changes
}

// apply returns base[from:to] after changes, which all lie within it.
func apply(base []string, from, to int, changes []change) (result []string) {
	for _, c := range changes {
		result = append(append(result, base[from:c.from]...), c.text...)
		from = c.to
	}
	return append(result, base[from:to]...)
}
