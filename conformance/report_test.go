package conformance_test

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/versa-store/versa/conformance"
)

type format func(io.Writer, ...conformance.Report) error

var formats = map[string]format{"table": conformance.WriteTable, "JUnit": conformance.WriteJUnit, "HTML": conformance.WriteHTML}

func render(t *testing.T, write format, reports ...conformance.Report) string {
	t.Helper()
	var b strings.Builder
	if err := write(&b, reports...); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func sampleReports() []conformance.Report {
	first, second := conformance.Check{Name: "keys/first", Rule: 1}, conformance.Check{Name: "driver/second"}
	return []conformance.Report{
		{Name: "postgres", Server: "PostgreSQL 18", Faults: "PostgreSQL wire", Elapsed: 1500 * time.Millisecond, Results: []conformance.Result{
			{Check: first, Status: conformance.Passed},
			{Check: second, Status: conformance.NotApplicable, Detail: "no such extra"},
		}},
		{Name: "emulator", Err: errors.New("interrupted"), Results: []conformance.Result{
			{Check: first, Status: conformance.Failed, Detail: "got <script>", KnownBug: "it folds case"},
		}},
	}
}

func TestTable(t *testing.T) {
	const want = `CHECK          RULE  postgres  emulator
keys/first     1     pass      FAIL
driver/second        n/a       -

postgres:
  n/a driver/second: no such extra

emulator:
  FAIL keys/first: got <script>
       known bug: it folds case
  ERROR interrupted

BACKEND   RESULT                                                                       FAULTS INJECTED IN  SERVER
postgres  partial run, 2 of NNN checks: 1 passed, 0 failed, 1 n/a in 1.5s              PostgreSQL wire     PostgreSQL 18
emulator  partial run, 1 of NNN checks: 0 passed, 1 failed, 0 n/a in 0s, and an error  -                   not named
`
	if diff := cmp.Diff(strings.ReplaceAll(want, "NNN", strconv.Itoa(len(conformance.Checks()))), render(t, conformance.WriteTable, sampleReports()...)); diff != "" {
		t.Error(diff)
	}
}

func TestJUnit(t *testing.T) {
	type suite struct {
		Name     string   `xml:"name,attr"`
		Tests    int      `xml:"tests,attr"`
		Failures int      `xml:"failures,attr"`
		Errors   int      `xml:"errors,attr"`
		Skipped  int      `xml:"skipped,attr"`
		Failed   []string `xml:"testcase>failure"`
	}
	var got struct {
		Suites []suite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(render(t, conformance.WriteJUnit, sampleReports()...)), &got); err != nil {
		t.Fatal(err)
	}
	want := []suite{{"postgres", 3, 0, 0, 2, nil}, {"emulator", 3, 1, 1, 1, []string{"got <script>\nknown bug: it folds case"}}}
	if diff := cmp.Diff(want, got.Suites); diff != "" {
		t.Error(diff)
	}
}

func TestHTML(t *testing.T) {
	page := render(t, conformance.WriteHTML, sampleReports()...)
	wantText(t, page, "conformance: failed", "PostgreSQL 18", "got &lt;script&gt;", "it folds case", "interrupted", "no such extra",
		`href="#1-keys%2ffirst"`, `id="1-keys/first"`, `<td class="bad" data-label="emulator">`)
	for _, outside := range []string{"<script", "<link", "src=", "url(", "http"} {
		if strings.Contains(page, outside) {
			t.Errorf("the page holds %q", outside)
		}
	}
}

func TestAPartialRunSaysSoInEveryFormat(t *testing.T) {
	report := conformance.Run(t.Context(), conformance.Target{URL: "memory:"}, topic("cost"))
	want := fmt.Sprintf("%d of %d checks", len(report.Results), len(conformance.Checks()))
	for _, write := range formats {
		wantText(t, render(t, write, report), "partial run", want)
	}
	if page := render(t, conformance.WriteHTML, report); !report.OK() || strings.Contains(page, "conformance: passed") {
		t.Errorf("OK is %v, and the page is:\n%s", report.OK(), page)
	}
}

func TestAWholeRunIsNotCalledPartial(t *testing.T) {
	report := conformance.Report{Name: "memory"}
	for _, check := range conformance.Checks() {
		report.Results = append(report.Results, conformance.Result{Check: check, Status: conformance.Passed})
	}
	for name, write := range formats {
		if text := render(t, write, report); strings.Contains(text, "partial run") {
			t.Errorf("%s:\n%s", name, text)
		}
	}
	wantText(t, render(t, conformance.WriteHTML, report), "conformance: passed")
}
