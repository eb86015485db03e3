package config

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/connstr"
	"github.com/versa-store/versa/internal/errs"
)

// ownBackends gives the package of each scheme that ships with Versa.
var ownBackends = map[string]string{
	"memory": "memory", "sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres",
	"mysql": "mysql", "dynamodb": "dynamo", "cosmos": "cosmos",
}

// ParseURL sets what the URL says of s, and returns the rest for its backend.
// Its errors quote nothing that could be part of a password.
func (s *Settings) ParseURL(raw string) (driver.Backend, driver.Config, error) {
	u, query, err := connstr.ParseURL(raw)
	if err != nil {
		return driver.Backend{}, driver.Config{}, errs.New(errs.ErrInvalid, err)
	}
	backend, err := backendOf(u.Scheme)
	if err != nil {
		return backend, driver.Config{}, err
	}
	params, err := s.takeParams(paramNames(u.RawQuery), query, backend.Params)
	u.RawQuery, u.ForceQuery = "", false
	return backend, driver.Config{URL: u, Params: params}, err
}

func backendOf(scheme string) (driver.Backend, error) {
	backend, ok := driver.Lookup(scheme)
	if ok {
		return backend, nil
	}
	if name, ok := ownBackends[scheme]; ok {
		return backend, errs.Invalidf(`the %s backend is not linked in; add import _ "github.com/versa-store/versa/backends/%s"`, scheme, name)
	}
	return backend, errs.Invalidf("unknown URL scheme; %s", suggest(scheme, slices.Collect(maps.Keys(ownBackends))))
}

// paramNames returns the names in a well-formed query, in the order in which they were typed.
func paramNames(rawQuery string) (names []string) {
	for param := range strings.FieldsFuncSeq(rawQuery, func(r rune) bool { return r == '&' }) {
		name, _, _ := strings.Cut(param, "=")
		name, _ = url.QueryUnescape(name)
		names = append(names, name)
	}
	return names
}

// takeParams applies the core's parameters, and returns those of the backend.
func (s *Settings) takeParams(names []string, query url.Values, backendParams []string) (map[string]string, error) {
	setters, rest := s.paramSetters(), map[string]string{}
	for _, name := range backendParams {
		setters[name] = func(value string) error { rest[name] = value; return nil }
	}
	for i, name := range names {
		set, known := setters[name]
		switch values := query[name]; {
		case !known:
			return nil, unknownParam(names, i, slices.Collect(maps.Keys(setters)))
		case len(values) > 1:
			return nil, errs.Invalidf("the URL parameter %s is given %d times; give it once", name, len(values))
		case values[0] == "":
			return nil, errs.Invalidf("the URL parameter %s is empty; give it a value or leave it out", name)
		default:
			if err := set(values[0]); err != nil {
				return nil, errs.Invalidf("the URL parameter %s %w", name, err)
			}
		}
	}
	return rest, nil
}

// unknownParam quotes a name only if it is a slip for a known one, and cannot be the rest of a password.
func unknownParam(names []string, i int, known []string) error {
	which := "number " + strconv.Itoa(i+1)
	if slices.ContainsFunc(names[:i], connstr.IsSecret) {
		which += " (if it is part of a password, write the & as %26)"
	} else if _, ok := nearest(names[i], known); ok {
		which = strconv.Quote(names[i])
	}
	return errs.Invalidf("unknown URL parameter %s; %s", which, suggest(names[i], known))
}

func (s *Settings) paramSetters() map[string]func(string) error {
	return map[string]func(string) error{
		"create":                setBool(&s.Create),
		"namespace":             func(name string) error { s.Namespace = &name; return nil },
		"serverless":            setBool(&s.Serverless),
		"merge":                 func(value string) error { s.Merging = new(bool); return setBool(s.Merging)(value) },
		"max_value_bytes":       setCount(&s.MaxValueBytes),
		"contention_timeout":    setDuration(&s.ContentionTimeout),
		"idempotency_ttl":       setDuration(&s.IdempotencyTTL),
		"retry_max_attempts":    setCount(&s.Retry.MaxAttempts),
		"retry_max_elapsed":     setDuration(&s.Retry.MaxElapsed),
		"retry_base_delay":      setDuration(&s.Retry.BaseDelay),
		"retry_max_delay":       setDuration(&s.Retry.MaxDelay),
		"retry_attempt_timeout": setDuration(&s.Retry.AttemptTimeout),
		"pool_max_open":         setCount(&s.Pool.MaxOpen),
		"pool_wait_timeout":     setDuration(&s.Pool.WaitTimeout),
		"pool_idle_timeout":     setDuration(&s.Pool.IdleTimeout),
		"pool_lifetime":         setDuration(&s.Pool.Lifetime),
		"pool_lifetime_jitter":  setDuration(&s.Pool.LifetimeJitter),
		"pool_validate_after":   setDuration(&s.Pool.ValidateAfter),
		"pool_validate_every":   setDuration(&s.Pool.ValidateEvery),
		"pool_validate_timeout": setDuration(&s.Pool.ValidateTimeout),
		"pool_hold_limit":       setDuration(&s.Pool.HoldLimit),
	}
}

func setBool(field *bool) func(string) error {
	return func(value string) (err error) {
		if *field, err = strconv.ParseBool(value); err != nil {
			return errors.New("must be true or false")
		}
		return nil
	}
}

func setCount(field *int) func(string) error {
	return func(value string) (err error) {
		if *field, err = strconv.Atoi(value); err != nil || *field <= 0 {
			return errors.New("must be a whole number above zero")
		}
		return nil
	}
}

func setDuration(field *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *field, err = time.ParseDuration(value); err != nil || *field <= 0 {
			return errors.New("must be a duration above zero, with its unit, such as 500ms or 30s")
		}
		return nil
	}
}

// suggest names the choice that was probably meant, or else all of them.
func suggest(given string, choices []string) string {
	slices.Sort(choices)
	if choice, ok := nearest(given, choices); ok {
		return "did you mean " + choice + "?"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// nearest returns the choice that is most like given, and whether it is within two letters of it.
func nearest(given string, choices []string) (string, bool) {
	given = strings.ToLower(given[:min(len(given), 40)])
	distance := func(choice string) int { return levenshtein.ComputeDistance(given, choice) }
	choice := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
	return choice, distance(choice) <= 2
}
