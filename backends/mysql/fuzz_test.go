package mysql

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzAURLGivesBackItsParts(f *testing.F) {
	f.Add("user", "password", "db", "")
	f.Add("a:b@c", "p@ss/w?rd#%(x)", "d b?tls=false", "TRUE")
	f.Add("", "", "a/b", "preferred")
	f.Add("é", "\x00", "", "skip-verify")
	f.Add("u", "p", "db", "maybe")
	f.Fuzz(func(t *testing.T, user, password, database, mode string) {
		written := url.URL{Scheme: "mysql", User: url.UserPassword(user, password), Host: "[::1]", Path: "/" + database}
		c, err := parseURL(must(url.Parse(written.String())), map[string]string{"tls": mode})
		mode = strings.ToLower(mode)
		encrypts, known := map[string]bool{"": false, "false": false, "true": true, "skip-verify": true, "preferred": true}[mode]
		if valid := known && database != "" && !strings.Contains(database, "/"); valid != (err == nil) {
			t.Fatalf("got %v", err)
		}
		if err != nil {
			return
		}
		if c.User != user || c.Passwd != password || c.DBName != database || c.Addr != "[::1]:3306" {
			t.Errorf("%s gave %+v", &written, c)
		}
		if verifies := c.TLS != nil && !c.TLS.InsecureSkipVerify; encrypts != (c.TLS != nil) || verifies != (mode == "true") || verifies != c.AllowCleartextPasswords {
			t.Errorf("tls=%s gave %+v", mode, c)
		}
	})
}
