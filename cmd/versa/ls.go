package main

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/pretty"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/filter"
	"github.com/versa-store/versa/internal/transfer"
)

type lsFlags struct {
	query versa.Query
	where []string
	limit uint
}

func (a *app) lsCommand() *cobra.Command {
	var flags lsFlags
	cmd := &cobra.Command{
		Use:     "ls [URL] [PARTITION]",
		Aliases: []string{"list"},
		Short:   "List records",
		Long: `List the records of a partition in the order of their IDs, or of all partitions
in no order: partition, ID and value, separated by tabs.

A filter is FIELD OPERATOR VALUE, with =, !=, <, <=, >, >=, in or contains, or it
is FIELD exists. A VALUE that is JSON is taken as such, one like
2030-01-31T12:00:00Z as an instant, and any other as a string.

A FIELD is member names joined by dots. If it starts with a dot, a name may be
a JSON string, and so hold any character.`,
		Example: `  versa ls sqlite:shop.db users --prefix a
  versa ls users --where 'address.city = Portland' --where 'age >= 21'
  versa ls users --where '.labels."example.com/tier" != null'
  versa ls --json --where 'zip in ["97201", "97202"]' --limit 10`,
		RunE: withTable(openExisting, 0, 1, func(ctx context.Context, repo versa.Repository, operands []string) error {
			query, err := flags.queryOf(operands)
			if err != nil {
				return err
			}
			return a.list(ctx, repo, query, flags.limit)
		}),
	}
	f := cmd.Flags()
	f.StringVar(&flags.query.Prefix, "prefix", "", "only IDs that start with this")
	f.StringVar(&flags.query.From, "from", "", "only this `ID` and later ones")
	f.StringVar(&flags.query.To, "to", "", "only IDs before this `ID`")
	f.StringArrayVar(&flags.where, "where", nil, "only values that pass this `filter`; all that are given must hold")
	f.BoolVar(&flags.query.Descending, "desc", false, "last ID first; needs a partition")
	f.UintVar(&flags.limit, "limit", 0, "stop after this many records")
	return cmd
}

func (f *lsFlags) queryOf(operands []string) (versa.Query, error) {
	q := f.query
	if q.AllPartitions = len(operands) == 0; !q.AllPartitions {
		q.Partition = operands[0]
	}
	q.PageSize = int(min(f.limit, 1000))
	for _, text := range f.where {
		where, err := parseFilter(text)
		if err != nil {
			return q, err
		}
		q.Where = append(q.Where, where)
	}
	return q, nil
}

func (a *app) list(ctx context.Context, repo versa.Repository, query versa.Query, limit uint) error {
	var listed uint
	for rec, err := range versa.All(ctx, repo, query) {
		if err == nil && a.json {
			err = a.printRecord(repo, rec)
		} else if err == nil {
			err = a.println(word(rec.Key.Partition) + "\t" + word(rec.Key.ID) + "\t" + string(pretty.Ugly(rec.Value)))
		}
		if listed++; err != nil || listed == limit {
			return err
		}
	}
	if listed == 0 && !query.AllPartitions {
		return transfer.CheckTable(ctx, repo) // another program's table has none of our partitions
	}
	return nil
}

// filterSyntax takes a whole run of signs for the operator, so that "=>" is refused and not read as "=".
// It looks for none within the quoted names of a field that starts with a dot.
var filterSyntax = regexp.MustCompile(`(?is)^\s*(\.(?:` + filter.QuotedName + `|[^"])*?|.+?)\s*([!<>=]+|\s(?:in|contains)\b|\sexists\b)\s*(.*?)\s*$`)

func parseFilter(text string) (versa.Filter, error) {
	parts := filterSyntax.FindStringSubmatch(text)
	if parts == nil {
		return versa.Filter{}, usagef("the filter %q has no operator; write it like 'age >= 21' or 'email exists'", text)
	}
	field, operator, operand := parts[1], strings.ToLower(strings.TrimSpace(parts[2])), parts[3]
	switch {
	case operator == "exists" && (operand == "" || operand == "true" || operand == "false"):
		return versa.Where(field, operator, operand != "false"), nil
	case operand == "":
		return versa.Filter{}, usagef(`the filter %q has no value; write "" for an empty string`, text)
	case operator == "in":
		var list []json.RawMessage
		if json.Unmarshal([]byte(operand), &list) != nil {
			return versa.Filter{}, usagef(`the filter %q needs a JSON array, such as ["a", "b"]`, text)
		}
		return versa.Where(field, operator, list), nil
	case operator == "==":
		operator = "="
	}
	return versa.Where(field, operator, operandOf(operand)), nil
}

func operandOf(text string) any {
	if json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	if instant, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return instant
	}
	if len(text) >= 2 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1] // quoted as in SQL
	}
	return text
}
