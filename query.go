package versa

import (
	"reflect"

	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/filter"
	"github.com/versa-store/versa/internal/row"
)

// A Query selects records. Those of one partition come in the order of their
// IDs as bytes; across partitions there is no order.
type Query struct {
	Partition     string // required, unless AllPartitions
	AllPartitions bool
	Prefix        string   // of the ID
	From, To      string   // From <= ID < To; empty: open
	Where         []Filter // all must hold; up to 64
	Descending    bool     // only within one partition
	PageSize      int      // the most records in a page: 100 by default, and never more than 10,000
	Cursor        string   // the Next of the page before, from the same query in any process
}

// A Page is part of a listing. It is short of its size only at the end, or after
// 8 MiB of values. Across partitions the last page may be empty.
type Page struct {
	Records []Record
	Next    string // the Cursor of the next page; empty at the end
}

// A Filter tests one field of a record's value. Make it with [Where].
type Filter struct {
	Field    string
	Operator string
	Operand  any
}

// Where returns a filter on a field, which is a dotted path such as "address.city".
// If the path starts with a dot, any name in it may be a JSON string, as in
// `.labels."example.com/tier"`. [Path] writes that for you.
//
// The operator is =, !=, <, <=, > or >=; "in", with a slice; "contains", for an
// array that holds the operand; or "exists", with true, or false for its opposite.
//
// An operand is anything that encodes to a JSON string, number, bool or null.
// Numbers compare by exact value, and strings as bytes. A time.Time, or another
// value that encodes as one and is not a string or a json.RawMessage, compares with
// an RFC 3339 string as an instant.
//
// A missing field matches no comparison, not even !=. Nor does one of another type
// than the operand's, except that != nil matches every value but null.
func Where(field, operator string, operand any) Filter {
	return Filter{field, operator, operand}
}

// Path returns the field that is reached through members with these names, whatever characters they hold.
func Path(names ...string) string { return filter.Path(names).String() }

const maxFilters = 64

func (q *Query) validate() error {
	switch {
	case q.AllPartitions && q.Partition != "":
		return errs.Invalidf("the query has both a Partition and AllPartitions; give one")
	case q.AllPartitions && q.Descending:
		return errs.Invalidf("there is no order across partitions; leave out Descending, or name a Partition")
	case !q.AllPartitions && q.Partition == "":
		return errs.Invalidf("the query has no Partition; name one, or set AllPartitions")
	case q.PageSize < 0:
		return errs.Invalidf("the PageSize is %d; leave it zero for the default", q.PageSize)
	case len(q.Where) > maxFilters:
		return errs.TooLargef("the query has %d filters, and the limit is %d", len(q.Where), maxFilters)
	}
	for _, part := range [...][2]string{{"partition", q.Partition}, {"Prefix", q.Prefix}, {"From", q.From}, {"To", q.To}} {
		if part[1] != "" {
			if err := row.ValidateName(part[0], part[1]); err != nil {
				return err
			}
		}
	}
	return nil
}

func compileFilters(filters []Filter) ([]filter.Test, error) {
	tests := make([]filter.Test, len(filters))
	for i, f := range filters {
		var err error
		if tests[i], err = filter.Compile(f.Field, f.Operator, f.Operand); err != nil {
			return nil, f.invalid(err)
		}
	}
	return tests, nil
}

// checkFields refuses a filter whose field cannot be meant for values of type t.
func (q *Query) checkFields(t reflect.Type) error {
	for _, f := range q.Where {
		path, err := filter.ParsePath(f.Field)
		if err == nil {
			err = path.Check(t)
		}
		if err != nil {
			return describe(f.invalid(err), OpList, Key{Partition: q.Partition})
		}
	}
	return nil
}

func (f Filter) invalid(cause error) error {
	return errs.Invalidf("the filter on %.80q: %w", f.Field, cause)
}
