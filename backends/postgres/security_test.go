package postgres_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/postgres"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/testenv"
	"github.com/versa-store/versa/internal/testenv/install"
)

func TestThePolicyBindsTheTablesOwner(t *testing.T) {
	r := newRig(t)
	repo := r.open("rls=true")
	r.put(repo, "0")
	r.put(repo.Namespace("a"), "1")
	r.put(repo.Namespace("b"), "2")
	const values = "SELECT coalesce(string_agg(value, ','), 'none') FROM records WHERE kind = 0"
	want(r, "the default namespace's rows", r.ask(repo, postgres.Session{}, values), "0")
	want(r, "a's rows", r.ask(repo.Namespace("a"), postgres.Session{Settings: map[string]string{"versa.scope": "all"}}, values), "1")

	err := repo.Namespace("a").WithConn(t.Context(), postgres.Session{}, func(ctx context.Context, conn *postgres.Conn) error {
		return errOf(conn.Exec(ctx, "UPDATE records SET namespace = 'c'"))
	})
	r.fails(err, nil, "violates row-level security")

	outsider, err := pgx.Connect(t.Context(), r.url)
	r.ok(err)
	defer outsider.Close(t.Context())
	seen, err := text(t.Context(), outsider, values)
	r.ok(err)
	want(r, "rows outside any scope", seen, "none")
}

func TestACommitAcrossPartitionsKeepsToItsNamespace(t *testing.T) {
	r := newRig(t)
	repo := r.open("rls=true")
	keys := []versa.Key{{Partition: "p", ID: "k"}, {Partition: "q", ID: "k"}}
	for _, write := range [][2]string{{"a", "1"}, {"b", "2"}, {"a", "3"}} {
		value := []byte(write[1])
		r.ok(errOf(repo.Namespace(write[0]).Commit(t.Context(), []versa.Op{versa.PutOp(keys[0], value), versa.PutOp(keys[1], value)})))
	}
	const values = "SELECT string_agg(value, ',') FROM records"
	want(r, "a's rows", r.ask(repo.Namespace("a"), postgres.Session{}, values), "3,3")
	want(r, "b's rows", r.ask(repo.Namespace("b"), postgres.Session{}, values), "2,2")
}

func TestThePolicyCostsNoRoundTrip(t *testing.T) {
	r := newRig(t)
	repo, p := r.proxied("rls=true&pool_validate_after=1m")
	p.ResetCounts()
	a, b := swapOf("k", "", "a"), swapOf("k", "", "b")
	a.Row.Key.Namespace, b.Row.Key.Namespace = "a", "b"
	results, err := versa.Driver(repo).(driver.Merger).WriteEach(t.Context(), []driver.Swap{b, a})
	r.ok(err)
	rows, err := versa.Driver(repo).Read(t.Context(), []driver.Key{b.Row.Key, a.Row.Key})
	r.ok(err)
	want(r, "outcomes and versions", outcomes(results)+rows[0].Version+rows[1].Version, "AAba")
	want(r, "round trips", p.Counts().Requests()+p.Counts().Sessions, 2)
}

func TestABatchServesEachNamespaceInItsOwnScope(t *testing.T) {
	r := newRig(t)
	store := versa.Driver(r.open("rls=true"))
	var keys []driver.Key
	for _, namespace := range []string{"b", "", "c", "a"} {
		keys = append(keys, driver.Key{Namespace: namespace, Partition: "p", ID: "k"})
	}
	// write gives each key its namespace and a suffix as its version. It describes the outcomes, and the rows that refused.
	write := func(suffix string, expected ...string) string {
		swaps := make([]driver.Swap, len(expected))
		for i, expect := range expected {
			swaps[i] = swapOf("k", expect, keys[i].Namespace+suffix)
			swaps[i].Row.Key = keys[i]
		}
		results, err := store.(driver.Merger).WriteEach(t.Context(), swaps)
		r.ok(err)
		described := outcomes(results)
		for _, result := range results {
			if result.Current != nil {
				described += " " + result.Current.Version
			}
		}
		return described
	}
	want(r, "inserts", write("1", "", ""), "AA")
	want(r, "inserts, of which two keys are taken", write("2", "", "", "", ""), "RRAA b1 1")
	want(r, "updates, of which the first and the last in order are stale", write("3", "b1", "0", "c0", "a2"), "ARRA 1 c2")

	rows, err := store.Read(t.Context(), keys)
	r.ok(err)
	want(r, "versions", rows[0].Version+" "+rows[1].Version+" "+rows[2].Version+" "+rows[3].Version, "b3 1 c2 a3")
}

func TestATriggerRunsInTheScopeOfItsRow(t *testing.T) {
	for name, trigger := range map[string]string{
		"after the statement": "TRIGGER audit AFTER INSERT OR UPDATE ON records",
		"at the commit":       "CONSTRAINT TRIGGER audit AFTER INSERT OR UPDATE ON records INITIALLY DEFERRED",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			repo := r.open("rls=true")
			merger := versa.Driver(repo).(driver.Merger)
			batch := func(id string, namespaces ...string) string {
				swaps := make([]driver.Swap, len(namespaces))
				for i, namespace := range namespaces {
					swaps[i] = swapOf(fmt.Sprint(id, i), "", "1")
					swaps[i].Row.Key.Namespace = namespace
				}
				results, err := merger.WriteEach(t.Context(), swaps)
				r.ok(err)
				return outcomes(results)
			}
			want(r, "two namespaces, without a trigger", batch("w", "a", "b"), "AA")
			r.exec(`CREATE TABLE audit (namespace text, scope text DEFAULT current_setting('versa.scope')); GRANT ALL ON audit TO PUBLIC;
				ALTER TABLE audit ENABLE ROW LEVEL SECURITY;
				CREATE POLICY own ON audit USING (current_setting('versa.scope') = 'namespace:' || namespace);
				CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (NEW.namespace); RETURN NULL; END $$;
				CREATE ` + trigger + ` FOR EACH ROW WHEN (NEW.namespace <> '') EXECUTE FUNCTION audit()`)
			want(r, "two namespaces, with one", batch("x", "a", "b"), "BB")
			want(r, "one namespace, with one", batch("y", "a", "a"), "AA")
			r.together(64, func(i int) error {
				return errOf(repo.Namespace(fmt.Sprint("t", i%4)).Put(t.Context(), versa.Key{Partition: "p", ID: fmt.Sprint(i)}, []byte("1")))
			})
			want(r, "runs of the trigger", r.count("SELECT count(*) FROM audit"), 66)
			want(r, "runs in another's scope", r.count("SELECT count(*) FROM audit WHERE scope <> 'namespace:' || namespace"), 0)
		})
	}
}

func TestABatchSeesATriggerThatIsCreatedWhileItWaits(t *testing.T) {
	for _, level := range []string{"read committed", "repeatable read", "serializable"} {
		t.Run(level, func(t *testing.T) {
			r := newRig(t)
			r.exec("ALTER ROLE {name} SET default_transaction_isolation = '" + level + "'")
			r.createTriggerWhileABatchWaits()
		})
	}
}

func (r *rig) createTriggerWhileABatchWaits() {
	merger := versa.Driver(r.open("rls=true")).(driver.Merger)
	swaps := []driver.Swap{swapOf("k", "", "1"), swapOf("k", "", "1")}
	swaps[1].Row.Key.Namespace = "b"
	r.ok(errOf(merger.WriteEach(r.Context(), swaps)))
	swaps[0].Expect, swaps[1].Expect = "1", "1"

	migration := r.hold(`CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
		CREATE TRIGGER nothing AFTER UPDATE ON records FOR EACH ROW EXECUTE FUNCTION nothing()`)
	answer := make(chan string)
	go func() {
		results, err := merger.WriteEach(r.Context(), swaps)
		answer <- fmt.Sprint(outcomes(results), err)
	}()
	r.awaitLockWait()
	r.ok(migration.Commit(r.Context()))
	want(r, "the batch", <-answer, "BB<nil>")
}

func TestSecurityIsNeverQuietlyOffOrOn(t *testing.T) {
	r := newRig(t)
	refuses := func(repo *postgres.Repository, words string) {
		t.Helper()
		r.fails(errOf(repo.Get(t.Context(), key)), versa.ErrDenied, words)
		r.fails(errOf(repo.Create(t.Context(), key, []byte("1"))), versa.ErrDenied, words)
		r.fails(repo.InTx(t.Context(), postgres.Session{}, nil), versa.ErrDenied, words)
	}
	r.open("")
	refuses(r.openURL(with(r.url, "rls=true")), "create=true")
	r.open("rls=true")
	refuses(r.openURL(r.url), "add rls=true")
	r.exec("ALTER ROLE {name} BYPASSRLS")
	refuses(r.openURL(with(r.url, "rls=true")), "BYPASSRLS")
	want(r, "rows", r.count("SELECT count(*) FROM records"), 0)
}

func TestTheDoctorsCommandDumpsEveryNamespace(t *testing.T) {
	testenv.NeedsPrivateServers(t)
	r := newRig(t)
	repo := r.open("rls=true")
	r.put(repo, `"of nobody"`)
	r.put(repo.Namespace("acme"), `"of acme"`)
	findings, err := versa.Driver(repo).(driver.Doctor).Examine(t.Context())
	r.ok(err)
	i := slices.IndexFunc(findings, func(f driver.Finding) bool { return f.Check == "backup" })
	want(r, "whether there is advice on backups", i >= 0, true)
	_, command, _ := strings.Cut(findings[i].Detail, "run: ")
	programs, err := install.Bundle{Name: "postgres", Conda: []string{"postgresql=18"}}.Ensure(t.Context())
	r.ok(err)
	dump := exec.CommandContext(t.Context(), "sh", "-c", command+` --schema "$1" "$2"`, "sh", r.name, r.url)
	dump.Env = []string{"PATH=" + programs.Path("bin")}
	output, err := dump.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "of nobody") || !strings.Contains(text, "of acme") {
		t.Errorf("%s: %v\n%s", command, err, text)
	}
}
