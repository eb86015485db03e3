package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/versa-store/versa/internal/testenv/install"
)

// Local starts a new server as a process on this machine, first installing it
// into a cache folder if need be. PostgreSQL, MySQL and MariaDB are the real
// servers; DynamoDB and Cosmos are stand-ins. It needs micromamba, or apt for
// MariaDB, and no privileges.
func Local(ctx context.Context, kind Kind, opts ...Option) (server *Server, err error) {
	c := configure(opts)
	if err = c.check(kind); err == nil {
		server, err = recipes[kind].launch(ctx, c, clientEnv[kind], func(e endpoint) string { return e.url(kind) })
	}
	if err != nil {
		return nil, fmt.Errorf("launch: %s: %w", kind, err)
	}
	return server, nil
}

// A recipe says how to run a server as a local process.
type recipe struct {
	bundle       install.Bundle
	title        string   // a format for the version
	version      []string // a program in the bundle that prints the version, and its arguments
	unprivileged bool     // refuses to run as root
	quits        bool     // see leftovers
	plan         func(site) plan
}

// A site is where one server is to run.
type site struct {
	endpoint
	config
	programs install.Folder
	dir      string
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

// A plan is a recipe worked out for a site.
type plan struct {
	files map[string]string // to write into the site's folder
	env   []string
	setUp []command // run once
	serve command
}

type command struct {
	args  []string
	stdin string
}

func (r recipe) launch(ctx context.Context, c config, env []string, url func(endpoint) string) (*Server, error) {
	e, err := newEndpoint()
	if err != nil {
		return nil, err
	}
	return r.launchAt(ctx, e, c, env, url(e))
}

func (r recipe) launchAt(ctx context.Context, e endpoint, c config, env []string, url string) (*Server, error) {
	if runtime.GOOS == "windows" {
		return nil, errors.New("on Windows, servers need Docker")
	}
	programs, err := r.bundle.Ensure(ctx)
	if err != nil {
		return nil, err
	}
	name, err := r.describe(ctx, programs)
	if err != nil {
		return nil, err
	}
	j, err := newJanitor()
	if err != nil {
		return nil, err
	}
	j.Quits = r.quits
	s := site{endpoint: e, config: c, programs: programs, dir: j.Dir}
	p := &process{site: s, plan: r.plan(s), janitor: j, demoted: r.unprivileged && os.Geteuid() == 0}
	server := &Server{URL: url, Name: name, Env: env, host: p, janitor: j}
	return server.open(ctx)
}

var versionPattern = regexp.MustCompile(`\b\d+\.\d+(\.\d+)?`)

func (r recipe) describe(ctx context.Context, programs install.Folder) (string, error) {
	cmd := exec.CommandContext(ctx, programs.Path(r.version[0]), r.version[1:]...)
	cmd.Dir = string(programs)
	cmd.Env = []string{programs.Libraries()}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return fmt.Sprintf(r.title, versionPattern.FindString(strings.ReplaceAll(string(output), cmd.Path, ""))), nil
}
