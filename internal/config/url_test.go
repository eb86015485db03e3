package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/errs"
)

func init() { driver.Register("fuzz", driver.Backend{Params: []string{"table"}}) }

func FuzzURLErrorsHideThePassword(f *testing.F) {
	for _, seed := range [][3]string{
		{"", "", "host/db?table=t"}, {"1/", "", "host/db"}, {"1?", "", "host/db"}, {"1?", "=x", "host/db"}, {"a#", "", "host"},
		{"%zz", "", "host"}, {"a@b/", "", "host:bad"}, {"a@b?", "&", "host?tabel=t"}, {"", " ", "host?create=maybe"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, before, after, rest string) {
		if strings.Contains(rest, secret) {
			return
		}
		s := Default()
		_, _, err := s.ParseURL("fuzz://user:" + before + secret + after + "@" + rest)
		if err != nil && (!errors.Is(err, errs.ErrInvalid) || strings.Contains(err.Error(), secret)) {
			t.Errorf("got %v", err)
		}
	})
}
