package postgres

import (
	"bytes"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/versa-store/versa/driver"
)

func FuzzAURLGivesBackItsParts(f *testing.F) {
	f.Add("user", "password", "db", "app")
	f.Add("a:b@c", "p@ss/w?rd#%,", "d b?sslmode=require", "a+b c&host=x")
	f.Add(" é ", " '\\ ", "/a/b", " ")
	f.Add("u", "\x00", "host=x", "=")
	f.Fuzz(func(t *testing.T, user, password, database, application string) {
		if user == "" || password == "" || database == "" || application == "" {
			return // the environment would fill it in
		}
		u := &url.URL{Scheme: "postgres", User: url.UserPassword(user, password), Host: "127.0.0.1:1", Path: "/" + database}
		config, err := parseConfig(driver.Config{URL: u, Params: map[string]string{"application_name": application, "sslmode": "disable"}})
		// A NUL would end a field of the startup message, and begin another.
		if valid := !strings.ContainsRune(user+password+database+application, 0); valid != (err == nil) {
			t.Fatalf("%s: got %v", u, err)
		}
		if err != nil {
			return
		}
		c := config.ConnConfig
		got := [...]string{c.User, c.Password, c.Database, c.RuntimeParams["application_name"], c.Host}
		if got != [...]string{user, password, database, application, "127.0.0.1"} || c.Port != 1 || c.TLSConfig != nil {
			t.Errorf("%s gave %q", u, got)
		}
	})
}

// The server sends a column in the binary format in which it takes a parameter.
func FuzzARowComesBackInMemoryOfItsOwn(f *testing.F) {
	f.Add(uint16(1), "v", []byte(`{}`), true, int64(1<<50), []byte("12345678"), []byte("abcdefgh"))
	f.Add(uint16(0), "", []byte(nil), false, int64(0), []byte(nil), []byte(nil))
	f.Add(uint16(1<<15-1), "\xff", []byte{0}, false, int64(-1), []byte(nil), []byte("short"))
	f.Fuzz(func(t *testing.T, format uint16, version string, value []byte, irregular bool, at int64, old, current []byte) {
		orNil := func(b []byte) []byte { return append([]byte(nil), b...) }
		want := driver.Row{
			Format: int(format >> 1), Version: version, Value: orNil(value), Irregular: irregular,
			UpdatedAt: driver.Micros(at), ExpiresAt: driver.Micros(at >> 1), PurgeAt: driver.Micros(at >> 2),
			Trail: driver.Trail{Old: orNil(old), Current: orNil(current), Origin: []byte("inserter")},
		}
		a := newArgs(14)
		a.row(new(want.Clone()))
		a.bytes(want.Trail.Origin)
		fields := a.values[len(keyTypes):]
		got, stateOnly := decodeRow(fields), decodeRow(fields[:7])
		for _, field := range fields {
			clear(field) // pgx reuses its buffer
		}
		for _, part := range [][]byte{got.Value, got.Trail.Old, got.Trail.Current} {
			_ = append(part, bytes.Repeat([]byte{'x'}, cap(part)-len(part))...)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if want.Trail = (driver.Trail{}); !reflect.DeepEqual(stateOnly, want) {
			t.Errorf("without the trail: got %+v, want %+v", stateOnly, want)
		}
	})
}
