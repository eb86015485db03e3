package main

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/versa-store/versa"
)

func TestALifeOfOneRecord(t *testing.T) {
	url := newFile(t)
	first := strings.TrimSpace(feed(t, "\ufeff{\r\n \"n\": 9007199254740993\r\n}\r\n", exitOK, "put", url, "p", "a", "--if-absent", "--ttl", "1h").stdout)
	call(t, exitOK, "get", url, "p", "a").prints(`{"n":9007199254740993}` + "\n")

	t.Setenv(urlVariable, url)
	record := gjson.Parse(call(t, exitOK, "get", "--json", "p", "a").stdout)
	if record.Get("version").Str != first || !record.Get("expiresAt").Exists() {
		t.Errorf("the record is %s, want version %s and an expiry", record.Raw, first)
	}
	feed(t, "1", exitConflict, "put", "p", "a", "--if-absent")
	feed(t, "1", exitUsage, "put", "p", "a", "--if-version", "").says("the version is empty")
	second := gjson.Get(feed(t, "2", exitOK, "put", "--json", "p", "a", "--if-version", versa.Version(first).ETag()).stdout, "version").Str
	feed(t, "3", exitConflict, "put", "p", "a", "--if-version", first)
	call(t, exitUsage, "delete", "p", "a", "--if-version=")
	call(t, exitConflict, "delete", "p", "a", "--if-version", first)
	call(t, exitOK, "delete", "p", "a", "--if-version", second).prints("")
	call(t, exitNotFound, "get", "--json", "p", "a").says(`"exitCode":3`).prints("")
	call(t, exitOK, "delete", "p", "a")
	call(t, exitOK, "sweep").prints("0 removed\n")

	version := feed(t, "4", exitOK, "put", "p", "a", "--idempotency-key", "event").stdout
	feed(t, "4", exitOK, "put", "p", "a", "--idempotency-key", "event").prints(version)
	feed(t, "4", exitUsage, "put", "p", "b", "--idempotency-key", "event").says("earlier call", "was applied")
}

func TestPutTakesTheLargestValueAndRefusesBadOnes(t *testing.T) {
	largest := `"` + strings.Repeat("x", versa.MaxValueBytes-2) + `"`
	feed(t, largest+"\r\n", exitOK, "put", "memory:", "p", "a")
	feed(t, largest+largest, exitUsage, "put", "memory:", "p", "a").says("too large")
	feed(t, "", exitUsage, "put", "memory:", "p", "a").says("empty")
	feed(t, "{a}", exitUsage, "put", "memory:", "p", "a").says("not JSON")
	feed(t, "1", exitUsage, "put", "memory:", "p", "a", "--ttl", "0s").says("TTL")
}

func TestLs(t *testing.T) {
	t.Setenv(urlVariable, newFile(t))
	feed(t, `{"id":"a1","n":9007199254740993,"city":"New York","tags":["x"],"at":"2030-01-01T01:00:00+01:00"}
		{"id":"a2","n":9007199254740992,"zip":"01234"} {"id":"b","n":5,"city":"Cork in Ireland"}`,
		exitOK, "import", "-", "--partition", "p", "--id-field", "id")
	for flags, want := range map[string]string{
		"--desc":                                "b a2 a1",
		"--prefix|a":                            "a1 a2",
		"--from|a2|--to|b":                      "a2",
		"--limit|2":                             "a1 a2",
		"--where|n=9007199254740993":            "a1",
		"--where|n >= 5|--where|city exists":    "a1 b",
		"--where|city exists false":             "a2",
		"--where|city == New York":              "a1",
		"--where|city = 'New York'":             "a1",
		"--where|city=Cork in Ireland":          "b",
		"--where|zip=01234":                     "a2",
		"--where|n IN [5, 9007199254740992]":    "a2 b",
		"--where|tags contains x":               "a1",
		"--where|at <= 2030-01-01T00:00:00.00Z": "a1",
	} {
		var ids []string
		for line := range strings.Lines(call(t, exitOK, append([]string{"ls", "p", "--json"}, strings.Split(flags, "|")...)...).stdout) {
			ids = append(ids, gjson.Get(line, "id").Str)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s lists %q, want %q", flags, got, want)
		}
	}
	call(t, exitOK, "ls", "--where", "n < 6").prints("p\tb\t" + `{"id":"b","n":5,"city":"Cork in Ireland"}` + "\n")
	for _, filter := range []string{"n", "n => 1", "n =", "n in 1", "n = {}"} {
		call(t, exitUsage, "ls", "--where", filter).says("filter")
	}
}

func TestStoredTextCannotControlATerminal(t *testing.T) {
	const hostile = "\x1b[2J\u009b\u202e\r"
	url, empty := newFile(t), newFile(t)
	call(t, exitOK, "init", empty)
	feed(t, "\"\u009b\x7f\u202e\"", exitOK, "put", url, hostile, hostile)
	call(t, exitOK, "get", url, hostile, hostile).prints(`"\u009b\u007f\u202e"` + "\n")
	for _, o := range []outcome{
		call(t, exitOK, "ls", url), call(t, exitOK, "ls", "--json", url), call(t, exitNotFound, "get", url, hostile, "x"),
		call(t, exitFindings, "diff", url, empty), call(t, exitFindings, "diff", "--json", url, empty),
	} {
		if text := o.stdout + o.stderr; strings.ContainsAny(text, "\x1b\u009b\u202e\r\x7f") {
			t.Errorf("it printed %q", text)
		}
	}
}
