package conformance

import (
	"context"
	"slices"
	"strings"

	"github.com/versa-store/versa"
)

// A call is the arguments for any method of a Repository, so that a check can try each in turn.
type call struct {
	ctx     context.Context
	repo    versa.Repository
	key     versa.Key
	value   []byte
	version versa.Version
	opts    []versa.WriteOption
}

// A method makes one kind of call, and returns the version that it gives, if any.
type method struct {
	op versa.Operation
	do func(c call) (versa.Version, error)
}

var (
	storingMethods = []method{
		{versa.OpCreate, func(c call) (versa.Version, error) { return c.repo.Create(c.ctx, c.key, c.value, c.opts...) }},
		{versa.OpReplace, func(c call) (versa.Version, error) {
			return c.repo.Replace(c.ctx, c.key, c.value, c.version, c.opts...)
		}},
		{versa.OpPut, func(c call) (versa.Version, error) { return c.repo.Put(c.ctx, c.key, c.value, c.opts...) }},
		{versa.OpUpdate, func(c call) (versa.Version, error) {
			rec, err := c.repo.Update(c.ctx, c.key, func(versa.Record) ([]byte, error) { return c.value, nil }, c.opts...)
			return rec.Version, err
		}},
		{versa.OpCommit, func(c call) (versa.Version, error) {
			versions, err := c.repo.Commit(c.ctx, []versa.Op{versa.PutOp(c.key, c.value)}, c.opts...)
			if err != nil {
				return "", err
			}
			return versions[0], nil
		}},
		{versa.OpTransact, func(c call) (versa.Version, error) {
			return "", versa.Transact(c.ctx, c.repo, c.key.Partition, func(tx *versa.Tx) error { return tx.Put(c.key.ID, c.value) }, c.opts...)
		}},
	}
	writingMethods = slices.Concat(storingMethods, []method{
		{versa.OpDelete, func(c call) (versa.Version, error) { return "", c.repo.Delete(c.ctx, c.key, c.version, c.opts...) }},
		{versa.OpDeleteAny, func(c call) (versa.Version, error) { return "", c.repo.DeleteAny(c.ctx, c.key, c.opts...) }},
	})
	keyedMethods = slices.Concat(writingMethods, []method{
		{versa.OpGet, func(c call) (versa.Version, error) { return "", errOf(c.repo.Get(c.ctx, c.key)) }},
		{versa.OpGetMany, func(c call) (versa.Version, error) { return "", errOf(c.repo.GetMany(c.ctx, []versa.Key{c.key})) }},
	})
	allMethods = slices.Concat(keyedMethods, []method{
		{versa.OpList, func(c call) (versa.Version, error) {
			return "", errOf(c.repo.List(c.ctx, versa.Query{Partition: c.key.Partition}))
		}},
	})
)

// callOn returns valid arguments for a new record that holds 1. They would store 2.
func (e *env) callOn(repo versa.Repository, id string) call {
	key, version := e.create(id, `1`)
	return call{ctx: e.ctx, repo: repo, key: key, value: number(2), version: version}
}

// callFor is [env.callOn] for one method. For Create, there is no record yet.
func (e *env) callFor(m method, repo versa.Repository) call {
	if m.op == versa.OpCreate {
		return call{ctx: e.ctx, repo: repo, key: e.key(string(m.op)), value: number(2)}
	}
	return e.callOn(repo, string(m.op))
}

func forEachMethod(methods []method, check func(method)) {
	for _, m := range methods {
		about(string(m.op), func() { check(m) })
	}
}

// wantErrFromEach makes the call with each method.
func (c call) wantErrFromEach(methods []method, wanted ...error) {
	forEachMethod(methods, func(m method) { wantErr(errOf(m.do(c)), wanted...) })
}

// wantVersionRefused tries the call's version in each place where one can go.
func (c call) wantVersionRefused(want error) {
	about("replace", func() { wantErr(errOf(c.repo.Replace(c.ctx, c.key, number(-1), c.version)), want) })
	about("delete", func() { wantErr(c.repo.Delete(c.ctx, c.key, c.version), want) })
	other := versa.CreateOp(versa.Key{Partition: c.key.Partition, ID: "never created"}, number(-1))
	for _, op := range []versa.Op{versa.ReplaceOp(c.key, number(-1), c.version), versa.DeleteOp(c.key, c.version), versa.CheckOp(c.key, c.version)} {
		about("commit with "+string(op.Kind()), func() { wantErr(errOf(c.repo.Commit(c.ctx, []versa.Op{other, op})), want) })
	}
}

// wantConflict fails unless the version is refused for the key, wherever it is used.
func (e *env) wantConflict(repo versa.Repository, key versa.Key, version versa.Version) {
	call{ctx: e.ctx, repo: repo, key: key, version: version}.wantVersionRefused(versa.ErrConflict)
}

// createAll stores a record for each ID, in few requests.
func (e *env) createAll(ids []string, value func(i int) []byte) {
	ops := make([]versa.Op, len(ids))
	for i, id := range ids {
		ops[i] = versa.CreateOp(e.key(id), value(i))
	}
	for part := range slices.Chunk(ops, versa.MaxCommitOps) {
		must(e.repo.Commit(e.ctx, part))
	}
}

func (e *env) keys(ids ...string) []versa.Key {
	keys := make([]versa.Key, len(ids))
	for i, id := range ids {
		keys[i] = e.key(id)
	}
	return keys
}

// list returns all that a query selects, by default from the check's partition, or from all of its records that are [apart].
func (e *env) list(repo versa.Repository, q versa.Query) (records []versa.Record) {
	if q.Partition == "" && !q.AllPartitions {
		if e.apart {
			q.AllPartitions = true
			return slices.SortedFunc(slices.Values(e.list(repo, q)), func(a, b versa.Record) int { return strings.Compare(a.Key.ID, b.Key.ID) })
		}
		q.Partition = e.partition
	}
	for rec, err := range versa.All(e.ctx, repo, q) {
		records = append(records, must(rec, err))
	}
	return records
}

// wantListed fails unless the query selects exactly these IDs, in this order.
func (e *env) wantListed(q versa.Query, ids ...string) {
	equalLists(idsOf(e.list(e.repo, q)), ids, "the IDs listed")
}

func idsOf(records []versa.Record) []string {
	ids := make([]string, len(records))
	for i, rec := range records {
		ids[i] = rec.Key.ID
	}
	return ids
}
