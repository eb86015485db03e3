package mysql

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/conformance/proxy"
	"github.com/versa-store/versa/retry"
)

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("never: " + what)
		}
	}
}

var noRetries = versa.WithRetry(retry.Policy{MaxAttempts: 1})

func TestWaitForAConnectionIsBounded(t *testing.T) {
	onBoth(t, func(s *site) {
		r := s.open(s.with("pool_max_open=1&pool_wait_timeout=20ms"), noRetries)
		s.ok(r.WithConn(s.Context(), Session{}, func(ctx context.Context, _ *Conn) error {
			s.wantErr(errOf(r.Get(ctx, key(1))), versa.ErrUnavailable, "pool_max_open")
			return nil
		}))
		s.want(int(versa.StatsOf(r).Waits), 1, "waits")
	})
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL() + "&pool_idle_timeout=100ms&pool_validate_every=20ms")
		s.warm(r, 3)
		s.eventually("all closed", func() bool { return p.Counts().Open == 0 && versa.StatsOf(r).Open == 0 })
	})
}

func TestBusyConnectionIsRetiredButNeverPinged(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		var pings atomic.Int32
		p.SetRule(func(r proxy.Request) proxy.Fault {
			if r.Text == ping {
				pings.Add(1)
			}
			return proxy.Fault{}
		})
		r := s.open(p.URL()+"&pool_lifetime=50ms", noRetries)
		s.eventually("a third connection", func() bool {
			s.ok(increment(s.Context(), r, key(1)))
			return p.Counts().Connections >= 3
		})
		s.want(int(pings.Load()), 0, "pings")
	})
}

func TestIdleValidationFindsDeadConnections(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL() + "&pool_validate_every=50ms&pool_validate_timeout=300ms")
		s.warm(r, 4)
		p.BlackHoleConnections()
		s.eventually("all found dead", func() bool { return versa.StatsOf(r).Open == 0 })
	})
}

func TestDeadConnectionsAreNotTriedInTurn(t *testing.T) {
	onBoth(t, func(s *site) {
		together(s.T, []string{"dropped", "silent", "silent, and tested first", "silent, in the caller's pool"}, func(t *testing.T, how string) {
			s := &site{t, s.url, s.table, s.admin}
			p := s.proxy()
			attempts, pool := 2, versa.PoolPolicy{ValidateAfter: time.Hour, ValidateTimeout: 300 * time.Millisecond}
			if strings.Contains(how, "tested") {
				attempts, pool.ValidateAfter = 1, time.Nanosecond
			}
			// Eight tests in turn would outlast the attempt.
			policy := versa.WithRetry(retry.Policy{MaxAttempts: attempts, AttemptTimeout: 2 * time.Second})
			r := s.open(p.URL(), policy, versa.WithPool(pool))
			if strings.Contains(how, "caller") {
				db := s.openDB(p.URL(), "")
				db.SetMaxIdleConns(8)
				r = s.borrow(db, policy)
			}
			s.warm(r, 8)
			if how == "dropped" {
				p.DropConnections()
			} else {
				p.BlackHoleConnections()
			}
			s.wantErr(errOf(r.Get(s.Context(), key(1))), versa.ErrNotFound, "")
			retries := versa.StatsOf(r).Retries
			s.warm(r, 8)
			s.wantErr(errOf(r.Get(s.Context(), key(1))), versa.ErrNotFound, "")
			s.want(int(versa.StatsOf(r).Retries-retries), 0, "later retries")
		})
	})
}

func TestPasswordRotates(t *testing.T) {
	onBoth(t, func(s *site) {
		user, userURL := s.newUser("SELECT, INSERT, UPDATE")
		password := "first-secret"
		r := s.open(strings.Replace(userURL, ":first-secret", "", 1)+"&pool_lifetime=1ns",
			versa.WithPassword(func(context.Context) (string, error) { return password, nil }))
		s.ok(increment(s.Context(), r, key(1)))
		password = "second-secret"
		s.exec("ALTER USER " + user + " IDENTIFIED BY 'second-secret'")
		s.ok(increment(s.Context(), r, key(1)))
	})
}

func TestServerlessSendsNothingBetweenCalls(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL(), versa.WithServerless(true))
		s.want(p.Counts().Connections, 0, "connections before the first call")
		s.want(versa.StatsOf(r).MaxOpen, 2, "the pool's size")
		s.want(int(r.store.pool.policy.ValidateEvery), 0, "the interval of idle tests")
	})
}

func TestBatchLostBeforeItsCommitFreesItsLocks(t *testing.T) {
	onBoth(t, func(s *site) {
		p := s.proxy()
		r := s.open(p.URL())
		s.ok(errOf(r.store.Write(s.Context(), swaps(2, "", "a"))))
		ctx, cancel := context.WithCancel(s.Context())
		// The server's end of the connection stays open, and hears nothing more.
		p.SetRule(proxy.Once(proxy.Write, proxy.Fault{Action: proxy.DeliverLate, Delay: time.Hour, Hook: cancel}))
		s.wantErr(errOf(r.store.WriteEach(ctx, swaps(2, "a", "b"))), context.Canceled, "")
		s.want(s.number("SELECT COUNT(*) FROM "+s.table+" WHERE version = 'a' FOR UPDATE"), 2, "rows unchanged and free")
	})
}

func TestCallsWaitForAnOpenConnectionWhenTheServerIsFull(t *testing.T) {
	onBoth(t, func(s *site) {
		together(s.T, []string{"own", "borrowed"}, func(t *testing.T, pool string) {
			s := &site{t, s.url, s.table, s.admin}
			user, userURL := s.newUser("SELECT, INSERT, UPDATE")
			s.exec("ALTER USER " + user + " WITH MAX_USER_CONNECTIONS 2")
			s.url = userURL
			p, ctx := s.proxy(), s.Context()
			r := s.open(p.URL()+"&merge=false", noRetries)
			if pool == "borrowed" {
				r = s.borrow(s.openDB(p.URL(), ""), noRetries)
			}
			const callers, calls = 10, 30
			start := time.Now()
			s.concurrently(callers, func(i int) (err error) {
				for n := 0; n < calls && err == nil; n++ {
					err = increment(ctx, r, key(fmt.Sprint(pool, i)))
				}
				return err
			})
			// At first, and then once a second, each caller may try.
			if dials, most := p.Counts().Connections, callers*(2+int(time.Since(start).Seconds())); dials > most {
				s.Errorf("%d dials, want at most %d", dials, most)
			}

			s.exec("ALTER USER " + user + " WITH MAX_USER_CONNECTIONS 0")
			s.warm(r, 5)
		})
	})
}

func TestFullServerIsNamedWhenNoConnectionComesFree(t *testing.T) {
	onBoth(t, func(s *site) {
		user, userURL := s.newUser("SELECT")
		s.exec("ALTER USER " + user + " WITH MAX_USER_CONNECTIONS 1")
		r, other := s.open(userURL+"&pool_wait_timeout=50ms", noRetries), s.open(userURL, noRetries)
		s.ok(r.WithConn(s.Context(), Session{}, func(ctx context.Context, _ *Conn) error {
			s.wantErr(errOf(r.Get(ctx, key(1))), versa.ErrUnavailable, "max_user_connections")
			s.wantErr(errOf(other.Get(ctx, key(1))), versa.ErrUnavailable, "max_user_connections")
			return nil
		}))
	})
}
