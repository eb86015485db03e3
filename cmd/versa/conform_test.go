package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance"
	"github.com/versa-store/versa/driver"
)

func TestConformReportsAndLeavesNoTrace(t *testing.T) {
	url, folder := newFile(t), t.TempDir()
	feed(t, "1", exitOK, "put", url, "p", "mine")
	before := call(t, exitOK, "export", url).stdout
	junit, page := filepath.Join(folder, "r.xml"), filepath.Join(folder, "r.html")

	const check = "retries/transient-error-after-applying"
	call(t, exitOK, "conform", url, "memory:", url, "--run", check, "--junit", junit, "--html", page).says(check, "sqlite-2", "memory", "1 passed")
	for _, path := range []string{junit, page} {
		outcome{t, string(must(os.ReadFile(path))), ""}.says("transient-error-after-applying")
	}
	call(t, exitOK, "conform", "--json", url, "--run", check).says(`"backend":"sqlite"`, `"ok":true`, `"status":"pass"`,
		fmt.Sprintf(`"partial":true,"checksRun":1,"checksInSuite":%d`, len(conformance.Checks())))

	call(t, exitOK, "export", url).prints(before)
	db := must(sql.Open("sqlite", strings.TrimPrefix(url, "sqlite:")))
	defer db.Close()
	var tables string
	if err := db.QueryRow("SELECT group_concat(name) FROM sqlite_schema WHERE type = 'table'").Scan(&tables); err != nil || tables != "records" {
		t.Errorf("the file has the tables %q, %v", tables, err)
	}
}

// A careless store applies what it can of a batch, as the vNext emulator is reported to.
type careless struct{ driver.Store }

func (c careless) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	outcome := driver.Applied
	for i := range swaps {
		if must(c.Store.Write(ctx, swaps[i:i+1]))[0].Outcome != driver.Applied {
			outcome = driver.Refused
		}
	}
	return driver.Results(len(swaps), outcome), nil
}

func TestAKnownBugIsAFailureWithAnExplanation(t *testing.T) {
	var out strings.Builder
	a := &app{console: newConsole(&out, &out, func() {}, nil)}
	target := must((&conformFlags{bugsOf: "cosmos-vnext"}).targets(t.Context(), []string{"memory:"}))[0]
	target.Options = []versa.Option{versa.WithStoreWrapper(func(s driver.Store) driver.Store { return careless{s} })}
	s := must(a.newSuite("commit/one-failed-op-aborts-all"))
	s.run(t.Context(), target)
	must(0, a.printReports(s.reports))
	if code := a.finish(t.Context(), verdictOn(s.reports)); code != exitFindings {
		t.Errorf("the exit code is %d", code)
	}
	outcome{t, out.String(), ""}.says("FAIL", "known bug: the vNext emulator")
}

func TestConformRefusesBeforeItRuns(t *testing.T) {
	call(t, exitUsage, "conform").says("nothing to check")
	call(t, exitUsage, "conform", "memory:", "--run", "nothing like it").says("no check matches")
	call(t, exitUsage, "conform", "memory:?craete=x").says("did you mean create?")
	call(t, exitFailure, "conform", "memory:", "--html", filepath.Join(t.TempDir(), "no", "r.html")).prints("")
}

func TestConformWithoutADockerEngine(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "none"))
	call(t, exitUsage, "conform", "--docker", "dynamodb,oracle").says("use one of")
	call(t, exitFailure, "conform", "memory:", "--docker", "dynamodb,cosmos", "--run", "keys/longest").
		says("no Docker engine answers", "cosmos", "1 passed")
}

func TestKnownBugsNameRealChecks(t *testing.T) {
	for name, img := range images {
		for check := range img.knownBugs {
			if !slices.ContainsFunc(conformance.Checks(), func(c conformance.Check) bool { return c.Name == check }) {
				t.Errorf("%s explains %s, which is no check", name, check)
			}
		}
	}
}
