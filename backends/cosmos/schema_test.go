package cosmos

import (
	"slices"
	"strings"
	"testing"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

func TestCreateWaitsForTheContainer(t *testing.T) {
	f := newFake(t)
	missing := answer(404, "", "x-ms-substatus", "1003")
	f.next(missing, missing, answer(409, ""), answer(201, `{}`), missing, ownContainer, missing, ownContainer)
	f.open(t, versa.WithCreate())
	const look, create = "container", "POST/dbs/db/colls"
	equal(t, "requests", f.requests(), strings.Join([]string{look, create, "POST/dbs", create, "batch", look, "batch", look, "batch"}, " "))
}

func TestCreateOutwaitsTheRetryPolicy(t *testing.T) {
	f := newFake(t)
	unready := answer(404, "", "x-ms-substatus", "1013")
	f.next(answer(404, ""), answer(201, `{}`), unready, unready)
	f.open(t, versa.WithCreate(), versa.WithRetry(retry.Policy{MaxAttempts: 1}))
	equal(t, "requests", f.requests(), "container POST/dbs/db/colls batch container container batch")
}

func TestCreateRefusesAnotherKindOfContainer(t *testing.T) {
	for want, container := range map[string]string{
		`"/id"`:          `{"partitionKey":{"paths":["/id"],"version":2}}`,
		"hash version 1": `{"partitionKey":{"paths":["/pk"]}}`,
		"unique keys":    `{"partitionKey":{"paths":["/pk"],"version":2},"uniqueKeyPolicy":{"uniqueKeys":[{"paths":["/a"]}]}}`,
	} {
		f := newFake(t)
		f.next(answer(200, container))
		if _, err := versa.Open(t.Context(), f.address(), versa.WithCreate()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDoctorFindsEachFault(t *testing.T) {
	f := newFake(t)
	f.account = accountIn(f, f, true)
	_, s := openStore(t, f.address()+"&regions=Mars,East+US")
	f.next(answer(200, `{"partitionKey":{"paths":["/pk"]},"indexingPolicy":{"indexingMode":"consistent",
		"includedPaths":[{"path":"/*"}],"excludedPaths":[{"path":"/sort/*"}]}}`), answer(200, `{}`))
	findings := slices.DeleteFunc(must(s.Examine(t.Context())), func(f driver.Finding) bool { return f.Check == "documents" })
	for i, want := range []string{"hash version 1", "off", "not indexed: /sort/?", "replicas do not wait", "uses the first; the account is not in mars"} {
		if got := findings[i]; !strings.Contains(got.Detail, want) || got.Remedy == "" {
			t.Errorf("got %+v, want %q and a remedy", got, want)
		}
	}
}
