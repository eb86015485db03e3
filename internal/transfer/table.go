// Package transfer copies, compares, exports and imports whole tables, with
// their versions, expiries and receipts. It is the logic of those commands of
// cmd/versa; docs/moving.md describes what they promise.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
)

const (
	pageRows   = 1024 // the most rows that one worker handles at a time
	sampleRows = 100  // how many CheckTable looks at
)

// ValueLimit returns the most bytes that a value in repo may have.
// Here as in the whole package, a repository must come straight from [versa.Open].
func ValueLimit(repo versa.Repository) int { return repo.(core).Table().MaxValueBytes }

// A table is the rows of one namespace, or of all.
type table struct {
	core
	namespace string // empty: all
}

func tableOf(repo versa.Repository) (table, error) {
	namespace, err := versa.NamespaceOf(repo)
	return table{repo.(core), namespace}, err
}

// pairOf confines both tables to a namespace that only one of them names.
func pairOf(first, second versa.Repository) (a, b table, err error) {
	a, aErr := tableOf(first)
	b, bErr := tableOf(second)
	a.namespace, b.namespace = cmp.Or(a.namespace, b.namespace), cmp.Or(b.namespace, a.namespace)
	return a, b, cmp.Or(aErr, bErr)
}

// place returns where t keeps what the other table of its pair keeps at key.
func (t table) place(key driver.Key) driver.Key {
	key.Namespace = cmp.Or(t.namespace, key.Namespace)
	return key
}

// pages yields the live records, and then the live receipts. No page is empty.
func (t table) pages(ctx context.Context) iter.Seq2[[]driver.Row, error] {
	all := driver.Range{Namespace: t.namespace, AllNamespaces: t.namespace == "", AllPartitions: true}
	return t.scan(ctx, all, driver.Record, driver.Receipt)
}

// scan yields the live rows within a range, kind by kind. An error is its last item.
func (t table) scan(ctx context.Context, within driver.Range, kinds ...driver.Kind) iter.Seq2[[]driver.Row, error] {
	return func(yield func([]driver.Row, error) bool) {
		for _, within.Kind = range kinds {
			for more := true; more; more = within.Token != "" {
				within.Limit, within.LiveAt = pageRows, now()
				rows, next, err := t.scanStep(ctx, within)
				if err != nil {
					yield(nil, err)
					return
				}
				rows = slices.DeleteFunc(rows, func(row driver.Row) bool { return !row.Live(within.LiveAt) })
				if within.Token = next; len(rows) > 0 && !yield(rows, nil) {
					return
				}
			}
		}
	}
}

// eachPage visits the pages of t, several at once, and stops at the first error.
func (t table) eachPage(ctx context.Context, parallel int, visit func(context.Context, []driver.Row) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(parallel)
	for page, err := range t.pages(ctx) {
		if err != nil {
			return cmp.Or(workers.Wait(), err)
		}
		workers.Go(func() error { return visit(ctx, page) })
	}
	return workers.Wait()
}

func (t table) isEmpty(ctx context.Context) (bool, error) {
	for _, err := range t.pages(ctx) {
		return false, err
	}
	return true, nil
}

// CheckTable fails if the first rows of a table show it to be another program's.
// Without the permission to scan, it cannot tell, and does not fail.
func CheckTable(ctx context.Context, repo versa.Repository) error {
	t, err := tableOf(repo)
	if err == nil {
		_, _, err = t.scanStep(ctx, driver.Range{Namespace: t.namespace, AllNamespaces: t.namespace == "", AllPartitions: true, Limit: sampleRows})
	}
	if errors.Is(err, versa.ErrDenied) {
		return nil
	}
	return err
}

func now() driver.Micros { return driver.MicrosOf(time.Now()) }
