package launch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
)

// PostgresStandby starts a streaming standby of a PostgreSQL server from [Local].
// It returns once the standby listens, which may be before it takes queries.
// [Server.Restart] waits for a write, so it works only after a promotion.
func PostgresStandby(ctx context.Context, primaryURL string, opts ...Option) (*Server, error) {
	primary, err := url.Parse(primaryURL)
	if err != nil {
		return nil, errors.New("launch: standby: want a URL like postgres://user:password@host:5432/db")
	}
	r, ownURL := recipes[Postgres], ""
	r.plan = func(s site) plan {
		p := planPostgres(s)
		p.setUp = []command{{args: slices.Concat(
			[]string{s.programs.Path("bin/pg_basebackup"), "-D", s.path("data"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"},
			[]string{"-h", primary.Hostname(), "-p", primary.Port(), "-U", primary.User.Username()})}}
		password, _ := primary.User.Password()
		p.env = append(p.env, "PGPASSWORD="+password)
		ownURL = reroute(*primary, s.endpoint)
		return p
	}
	// A standby takes no writes, so the one that shows readiness goes to the primary.
	server, err := r.launch(ctx, configure(opts), nil, func(endpoint) string { return primaryURL })
	if err != nil {
		return nil, fmt.Errorf("launch: standby: %w", err)
	}
	server.URL = ownURL
	return server, nil
}
