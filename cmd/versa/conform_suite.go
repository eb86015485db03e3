package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/versa-store/versa/conformance"
	"github.com/versa-store/versa/conformance/launch"
)

// A suite gathers the reports of one run.
type suite struct {
	*console
	wanted  *regexp.Regexp
	checks  int
	reports []conformance.Report
}

func (a *app) newSuite(only string) (*suite, error) {
	wanted, err := regexp.Compile(only)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, usagef("--run is no regular expression: %s: %q", bad.Code, bad.Expr) // as the console can hide it
	} else if err != nil {
		return nil, err
	}
	s := &suite{console: a.console, wanted: wanted}
	for _, check := range conformance.Checks() {
		if s.wants(check) {
			s.checks++
		}
	}
	if s.checks == 0 {
		return nil, usagef("no check matches %q; their names are like %s", only, conformance.Checks()[0].Name)
	}
	return s, nil
}

func (s *suite) wants(check conformance.Check) bool { return s.wanted.MatchString(check.Name) }

func (s *suite) run(ctx context.Context, target conformance.Target) {
	if ctx.Err() != nil {
		return
	}
	target.Name = s.unusedName(target.Name)
	set, done := s.progress(target.Name, s.checks), 0
	count := func(conformance.Result) { done++; set(done) }
	s.reports = append(s.reports, conformance.Run(ctx, target, conformance.Only(s.wants), conformance.Progress(count)))
	_ = s.flush() // it ends the bar; nothing has been printed
}

func (s *suite) unusedName(base string) string {
	name := base
	for n := 2; slices.ContainsFunc(s.reports, func(r conformance.Report) bool { return r.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

func (s *suite) runInDocker(ctx context.Context, name string) {
	if ctx.Err() != nil {
		return
	}
	img, _ := imageOf(name) // checked before the run
	s.remark("Starting %s in Docker. The first time, that pulls its image.", name)
	server, err := launch.Docker(ctx, img.kind, img.options...)
	if err != nil {
		s.reports = append(s.reports, conformance.Report{Name: s.unusedName(name), Err: err})
		return
	}
	s.run(ctx, conformance.Target{Name: name, Server: server.Name, URL: server.URL, KnownBugs: img.knownBugs})
	if err := server.Close(); err != nil {
		s.remark("The container of %s could not be removed: %v", name, err)
	}
}
