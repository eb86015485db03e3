package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/versa-store/versa/internal/scratch"
	"github.com/versa-store/versa/internal/testenv"
)

const firstAccount, secondAccount = "111111111111", "222222222222"

// twoAccounts is a DynamoDB endpoint at which each of two access keys, named
// after its account, has a table "shop" of its own.
type twoAccounts struct {
	url            string
	tables         map[string]string // the URL of each account's real table
	realKey        string
	denyDescribing atomic.Bool
}

var (
	accessKey  = regexp.MustCompile(`Credential=(\d+)/`)
	arnAccount = regexp.MustCompile(`:\d{12}:table/`)
)

func newTwoAccounts(t *testing.T) *twoAccounts {
	server := testenv.URL(t, testenv.DynamoDB)
	params := must(url.Parse(server)).Query()
	endpoint := must(url.Parse(params.Get("endpoint")))
	if endpoint.Scheme != "http" {
		t.Skip("the requests are rewritten, which only a stand-in that checks no signature allows")
	}
	a := &twoAccounts{realKey: os.Getenv("AWS_ACCESS_KEY_ID"), tables: map[string]string{firstAccount: scratch.Table(t, server), secondAccount: scratch.Table(t, server)}}
	for _, table := range a.tables {
		call(t, exitOK, "init", table)
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, endpoint) }))
	t.Cleanup(front.Close)
	params.Set("endpoint", front.URL)
	a.url = "dynamodb://shop?" + params.Encode()
	return a
}

func (a *twoAccounts) serve(w http.ResponseWriter, r *http.Request, endpoint *url.URL) {
	if a.denyDescribing.Load() && strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".DescribeTable") {
		http.Error(w, `{"__type":"AccessDeniedException","message":"token secret"}`, http.StatusBadRequest)
		return
	}
	account := accessKey.FindStringSubmatch(r.Header.Get("Authorization"))[1]
	r.Header.Set("Authorization", accessKey.ReplaceAllLiteralString(r.Header.Get("Authorization"), "Credential="+a.realKey+"/"))
	shown, stored := []byte(`"shop"`), []byte(`"`+must(url.Parse(a.tables[account])).Host+`"`)
	body := bytes.ReplaceAll(must(io.ReadAll(r.Body)), shown, stored)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.Header.Del("Accept-Encoding")
	reply := httptest.NewRecorder()
	httputil.NewSingleHostReverseProxy(endpoint).ServeHTTP(reply, r)
	w.WriteHeader(reply.Code)
	_, _ = w.Write(arnAccount.ReplaceAll(bytes.ReplaceAll(reply.Body.Bytes(), stored, shown), []byte(":"+account+":table/")))
}

func TestACopyTellsAWSAccountsApart(t *testing.T) {
	accounts, to := newTwoAccounts(t), newFile(t)
	isolate(t)
	for _, account := range []string{firstAccount, secondAccount} {
		t.Setenv("AWS_ACCESS_KEY_ID", account)
		feed(t, "1", exitOK, "put", accounts.url, "p", account)
	}
	call(t, exitOK, "copy", accounts.url, to)
	t.Setenv("AWS_ACCESS_KEY_ID", firstAccount)
	call(t, exitFindings, "copy", accounts.url, to).says("1 written, 0 deleted")
	call(t, exitOK, "get", to, "p", secondAccount)

	accounts.denyDescribing.Store(true)
	if out := call(t, exitFailure, "copy", accounts.url, to).says("dynamodb:DescribeTable", "AccessDeniedException"); strings.Contains(out.stderr, "secret") {
		t.Errorf("the error quotes the server: %s", out.stderr)
	}
	// A source that has moved is named by its account, with no request.
	call(t, exitOK, "copy", accounts.url, to, "--same-as", accounts.url+"&account="+secondAccount).says("1 deleted")
}

func TestACopyBetweenAWSAccountsIsNotOntoItself(t *testing.T) {
	accounts := newTwoAccounts(t)
	isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", firstAccount)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", fileOf(t, "[default]\naws_access_key_id="+secondAccount+"\naws_secret_access_key=test\n"))
	feed(t, "1", exitOK, "put", accounts.url, "p", "a")
	call(t, exitUsage, "copy", accounts.url, accounts.url).says("the same table")
	call(t, exitOK, "copy", accounts.url, accounts.url+"&profile=default").says("1 written")
	call(t, exitOK, "get", accounts.url+"&profile=default", "p", "a")
}

func TestACopyFromAMissingTableSaysHowToCreateIt(t *testing.T) {
	call(t, exitFailure, "copy", scratch.Table(t, testenv.URL(t, testenv.DynamoDB)), newFile(t)).says("create=true")
}
