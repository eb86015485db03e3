package conformance

import (
	"encoding/json"
	"math/rand/v2"
	"strings"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/filter"
)

// Documents and filters draw on the same few names and scalars, so that they often meet.
var (
	randomNames   = []string{"a", "A", "a ", "é", "0", "*", "it's", "$", "id", "a.a", ""}
	randomNumbers = strings.Fields(`0 -0 0.0 1 1.0 1e0 -1 2 10 0.1 0.3 0.30000000000000004 0.10000000000000000001 1E+2 100 1e21 1e-7 1e200 -1e-200
		9007199254740992 9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775809 18446744073709551616`)
	randomStrings = []string{
		`""`, `" "`, `"a"`, `"A"`, `"a "`, `"a\t"`, `"ab"`, `"b"`, `"é"`, `"\u00e9"`, "\"e\u0301\"", `"1"`, `"true"`, `"null"`, `"[1]"`, `"%"`, `"_"`,
		`"'"`, `"\""`, `"\\"`, `"/"`, `"\/"`, `"<"`, "\"\uffff\"", `"😀"`, `"\ud83d\ude00"`,
	}
	randomLiterals = []string{`null`, `true`, `false`}
	// randomOddities keep a document from being searched by the server.
	randomOddities = []string{`"\u0000"`, `"a\u0000"`, `"\ud800"`, `1e400`, `-1e-400`}
)

const (
	randomDocuments = 50
	randomQueries   = 120
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) orderedScalar() string {
	return g.pick(g.pick(randomNumbers...), g.pick(randomStrings...))
}

func (g generator) scalar() string {
	switch n := g.IntN(150); {
	case n == 0:
		return g.pick(randomOddities...)
	case n < 20:
		return g.pick(randomLiterals...)
	}
	return g.orderedScalar()
}

func (g generator) scalars(n int) string {
	elements := make([]string, n)
	for i := range elements {
		elements[i] = g.scalar()
	}
	return "[" + strings.Join(elements, ",") + "]"
}

// object uses fewer names below the top, where a path must hit two in a row.
func (g generator) object(names []string) string {
	var members []string
	for _, name := range names {
		switch n := g.IntN(10); {
		case n < 6:
			members = append(members, `"`+name+`":`+g.scalar())
		case n < 8:
			members = append(members, `"`+name+`":`+g.scalars(g.IntN(7)))
		case n < 9 && len(names) > 2:
			members = append(members, `"`+name+`":`+g.object(names[:2]))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (g generator) filter() versa.Filter {
	names := []string{g.pick(randomNames...), g.pick("a", "A")}
	field := versa.Path(names[:1+g.IntN(7)/5]...)
	switch operator := g.pick("=", "!=", "<", "<=", ">", ">=", "in", "contains", "exists", "not null"); operator {
	case "not null":
		return versa.Where(field, "!=", nil)
	case "exists":
		return versa.Where(field, operator, g.IntN(2) == 0)
	case "in":
		var operands []json.RawMessage
		ok(json.Unmarshal([]byte(g.scalars(g.IntN(12))), &operands))
		return versa.Where(field, operator, operands)
	case "=", "!=", "contains":
		return versa.Where(field, operator, json.RawMessage(g.scalar()))
	default:
		return versa.Where(field, operator, json.RawMessage(g.orderedScalar()))
	}
}

// evaluate applies filters to the documents as they were written, with no backend.
func evaluate(where []versa.Filter, ids []string, documents [][]byte) (matches []string) {
	tests := make([]filter.Test, len(where))
	for i, f := range where {
		tests[i] = must(filter.Compile(f.Field, f.Operator, f.Operand))
	}
	for i, document := range documents {
		if filter.Match(tests, document) {
			matches = append(matches, ids[i])
		}
	}
	return matches
}

func filtersAgreeWithTheEvaluator(e *env) {
	g := generator{rand.New(rand.NewPCG(3, 4))} //nolint:gosec // Seeded, so that a failure repeats.
	ids, documents := numberedIDs(randomDocuments), make([][]byte, randomDocuments)
	e.createAll(ids, func(i int) []byte {
		documents[i] = []byte(g.object(randomNames))
		return documents[i]
	})
	for asked := 0; asked < randomQueries; {
		where := []versa.Filter{g.filter(), g.filter()}[:1+g.IntN(4)/3]
		// A backend can go wrong only by dropping a match, so a query without one would be wasted.
		if want := evaluate(where, ids, documents); len(want) > 0 {
			about(string(must(json.Marshal(where))), func() { e.wantListed(versa.Query{Where: where}, want...) })
			asked++
		}
	}
}
