package versa

import (
	"cmp"
	"context"
	"iter"

	"github.com/versa-store/versa/internal/erasure"
	"github.com/versa-store/versa/internal/errs"
	"github.com/versa-store/versa/internal/request"
	"github.com/versa-store/versa/internal/row"
)

// Erase deletes records so that no row of the table holds their values any longer, now or as they once were. A
// plain delete leaves those in the receipts of [IdempotencyKey] for 15 days. The calls that left such receipts
// still count as done, but their repeats get no value.
//
// A key whose record is absent is no error. Erase reads all receipts of r's namespace, so pass many keys
// in one call. It is not atomic: after an error, call it again.
func Erase(ctx context.Context, r Repository, keys ...Key) error {
	view := r.view()
	return view.erase(ctx, OpErase, "erasing", func(e *erasure.Eraser) error {
		stored, err := view.storedKeys(keys)
		if err != nil {
			return err
		}
		return e.Erase(stored)
	})
}

// Erase is the function [Erase], for the collection's records.
func (c *Collection[T]) Erase(ctx context.Context, keys ...Key) error {
	return Erase(ctx, c.repo, c.recordKeys(keys)...)
}

// Erase is [Collection.Erase].
func (p PartitionCollection[T]) Erase(ctx context.Context, ids ...string) error {
	return p.collection.Erase(ctx, p.keys(ids)...)
}

// DropNamespace removes a namespace's records, its receipts, its queues, and the messages that it has added to other
// queues. The name is then as new. Subscriptions hear of each record's deletion. r must have no namespace.
//
// Stop the namespace's writers first, since what they write meanwhile may stay. It is not atomic: after an error, call it again.
func DropNamespace(ctx context.Context, r Repository, name string) error {
	return r.view().erase(ctx, OpDropNamespace, "removing", func(e *erasure.Eraser) error {
		if err := cmp.Or(r.view().needWholeTable(), row.ValidateNamespace(name)); err != nil {
			return err
		}
		return e.Drop(name)
	})
}

// Namespaces iterates over the named namespaces that hold a live record, each once and in no
// particular order. An error is its last item. r must have no namespace.
func Namespaces(ctx context.Context, r Repository) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		view := r.view()
		err := view.do(ctx, OpNamespaces, Key{}, func(c *request.Call) error {
			if err := view.needWholeTable(); err != nil {
				return err
			}
			return erasure.Namespaces(view.table, c, func(name string) bool { return yield(name, nil) })
		})
		if err != nil {
			yield("", err)
		}
	}
}

func (r *repository) needWholeTable() error {
	if r.namespace != "" {
		return errs.Invalidf("no call reaches from one namespace into another, so use a repository that has none")
	}
	return nil
}

func (r *repository) erase(ctx context.Context, op Operation, phase string, work func(*erasure.Eraser) error) error {
	return r.do(ctx, op, Key{}, func(c *request.Call) error {
		if r.table.InTx != nil {
			return errs.Invalidf("it takes many commits, so it cannot be part of an SQL transaction")
		}
		e := &erasure.Eraser{Table: r.table, Call: c}
		if report := reporterOf(ctx); report != nil {
			e.Progress = func(rows int) { report(Progress{Phase: phase, Rows: rows}) }
		}
		return work(e)
	})
}
