package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/internal/scratch"
	"github.com/versa-store/versa/internal/testenv"
)

var awkwardKeys = []string{
	"a", "A", "a ", "é", "e\u0301", `/\?#%"'..`, "😀", "line\nbreak\t\x1b", "\ufeff\ufffd", "-1", "versa copy", strings.Repeat("語", 106),
}

var deepest = strings.Repeat("[", versa.MaxValueDepth) + strings.Repeat("]", versa.MaxValueDepth)

var awkwardValues = []string{
	`null`, `""`, `9007199254740993`, `[0.1000000000000000055511151231257827, 1e400, -0, 1.10, 1E+2, 1e21]`,
	`"\u0000 \ud800 \u2028 <&> \/"`, `{"id":1,"_etag":"x","ttl":1,"":{},"value":[]}`, `{"a":1,"a":2}`, "{\r\n\t\"z\" : 1.5,\n \"a\": \"<é>\"\n}",
	deepest, `"` + strings.Repeat("<", versa.MaxValueBytes-2) + `"`,
	`{"s":"` + strings.Repeat("x", versa.MaxValueBytes-700) + strings.Repeat("<\u2028", 150) + `","n":[1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20,1e20]}`,
}

var eventKey = versa.Key{Partition: "events", ID: "deep"}

// fillAwkwardly returns the records that it wrote, by namespace.
func fillAwkwardly(t *testing.T, repo versa.Repository) map[string][]versa.Record {
	written := map[string][]versa.Record{}
	put := func(namespace string, key versa.Key, value string, opts ...versa.WriteOption) {
		must(in(repo, namespace).Put(t.Context(), key, []byte(value), opts...))
		written[namespace] = append(written[namespace], must(in(repo, namespace).Get(t.Context(), key)))
	}
	for i, text := range awkwardKeys {
		put("", versa.Key{Partition: text, ID: text}, fmt.Sprint(i))
	}
	for i, value := range awkwardValues {
		put("", versa.Key{Partition: "values", ID: fmt.Sprint(i)}, value)
	}
	put("tenant/é ", versa.Key{Partition: "a", ID: "a"}, "1", versa.TTL(time.Hour))
	put("tenant/é ", versa.Key{Partition: "a", ID: "last"}, "2", versa.ExpireAt(time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC)))
	must(repo.Update(t.Context(), eventKey, func(versa.Record) ([]byte, error) { return []byte(deepest), nil }, versa.IdempotencyKey("event")))
	return written
}

func in(repo versa.Repository, namespace string) versa.Repository {
	if namespace == "" {
		return repo
	}
	return versa.Namespace(repo, namespace)
}

// wantMoved requires that the old versions and the receipt are good in repo.
func wantMoved(t *testing.T, repo versa.Repository, written map[string][]versa.Record) {
	t.Helper()
	for namespace, records := range written {
		for _, want := range records {
			got := must(in(repo, namespace).Get(t.Context(), want.Key))
			if !got.UpdatedAt.Equal(want.UpdatedAt) || !got.ExpiresAt.Equal(want.ExpiresAt) {
				t.Errorf("%q has the times %v and %v, want %v and %v", want.Key, got.UpdatedAt, got.ExpiresAt, want.UpdatedAt, want.ExpiresAt)
			}
			if _, err := in(repo, namespace).Replace(t.Context(), want.Key, []byte("0"), want.Version); err != nil {
				t.Errorf("the version from the start: %v", err)
			}
		}
	}
	redelivered := func(versa.Record) ([]byte, error) { return nil, errors.New("the event was applied again") }
	if rec, err := repo.Update(t.Context(), eventKey, redelivered, versa.IdempotencyKey("event")); err != nil || string(rec.Value) != deepest {
		t.Errorf("the redelivered event gave %.20s, %v", rec.Value, err)
	}
}

func TestRoundTripThroughEveryBackend(t *testing.T) {
	chain := []string{newFile(t)}
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.DynamoDB, testenv.Cosmos, testenv.MySQL} {
		chain = append(chain, scratch.Table(t, testenv.URL(t, kind)))
	}
	chain = append(chain, newFile(t))
	start := open(t, chain[0])
	written := fillAwkwardly(t, start)
	rows := len(awkwardKeys) + len(awkwardValues) + 4
	gone, changed := versa.Key{Partition: "p", ID: "gone"}, versa.Key{Partition: "p", ID: "changed"}
	must(start.Put(t.Context(), gone, []byte("1")))
	must(start.Put(t.Context(), changed, []byte("1")))
	for i, to := range chain[1:] {
		call(t, exitOK, "init", to)
		call(t, exitOK, "copy", chain[i], to).prints(fmt.Sprintf("%d written, 0 deleted, 0 unchanged, 0 reported\n", rows+2))
	}

	must(0, start.DeleteAny(t.Context(), gone))
	must(start.Put(t.Context(), changed, []byte("2")))
	for i, to := range chain[1:] {
		call(t, exitOK, "copy", chain[i], to).prints(fmt.Sprintf("1 written, 1 deleted, %d unchanged, 0 reported\n", rows))
		call(t, exitOK, "diff", chain[0], to).prints(fmt.Sprintf("%d the same, 0 different\n", rows+1))
	}
	wantMoved(t, open(t, chain[len(chain)-1]), written)
}

func TestExportAndImportLoseNothing(t *testing.T) {
	from, to := newFile(t), newFile(t)
	written := fillAwkwardly(t, open(t, from))
	lines := call(t, exitOK, "export", from).stdout
	path := t.TempDir() + "/export.jsonl"
	must(0, os.WriteFile(path, []byte(lines), 0o600))
	call(t, exitOK, "import", to, path)
	call(t, exitOK, "diff", from, to)
	if again := call(t, exitOK, "export", to).stdout; !slices.Equal(slices.Sorted(strings.Lines(again)), slices.Sorted(strings.Lines(lines))) {
		t.Error("the second export differs from the first")
	}
	wantMoved(t, open(t, to), written)
	call(t, exitFindings, "import", to, path).says("another record under this key", "--overwrite")
}

func TestCopyReportsAndKeepsUnlessTold(t *testing.T) {
	from, to := newFile(t), newFile(t)
	feed(t, "1", exitOK, "put", from, "p", "a")
	call(t, exitUsage, "copy", from, from+"?table=records").says("the same table")
	call(t, exitOK, "copy", "--json", from, to).prints(`{"written":1,"deleted":0,"unchanged":0,"skipped":0,"reported":0}` + "\n")
	feed(t, "2", exitOK, "put", to, "p", "a")
	call(t, exitFindings, "copy", from, to).says("p a: written in the target by someone else", "--overwrite")
	call(t, exitOK, "copy", "--overwrite", "--dry-run", from, to).says("1 written", "dry run")
	call(t, exitFindings, "diff", from, to).says("p a: differs in value, version")
	call(t, exitOK, "copy", "--overwrite", from, to)

	// At another address the source is a stranger, until it is introduced.
	moved := newFile(t)
	call(t, exitOK, "init", moved)
	call(t, exitFindings, "copy", moved, to).says("0 deleted")
	call(t, exitOK, "copy", moved, to, "--same-as", from).says("1 deleted")
}

func TestAForcedCopyNeedsBothURLs(t *testing.T) {
	source, other := newFile(t), newFile(t)
	feed(t, "1", exitOK, "put", source, "p", "a")
	feed(t, "2", exitOK, "put", other, "p", "a")
	t.Setenv(urlVariable, other)
	for _, flag := range []string{"--overwrite", "--prune"} {
		call(t, exitUsage, "copy", flag, source).says("both URLs")
	}
	call(t, exitOK, "get", source, "p", "a").prints("1\n")
	call(t, exitOK, "copy", newFile(t)).says("1 written")
}

func TestACopyTellsMachinesApart(t *testing.T) {
	from, to := newFile(t), newFile(t)
	elsewhere := from + "?machine=elsewhere"
	feed(t, "1", exitOK, "put", from, "p", "a")
	call(t, exitOK, "copy", from, to, "--same-as", elsewhere)
	must(0, open(t, from).DeleteAny(t.Context(), versa.Key{Partition: "p", ID: "a"}))
	call(t, exitFindings, "copy", from, to).says("0 deleted", "machine="+thisMachine())
	call(t, exitOK, "copy", from, to, "--same-as", elsewhere).says("1 deleted")
}
