package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/versa-store/versa/conformance"
)

func (f *conformFlags) writeFiles(reports []conformance.Report) error {
	return errors.Join(writeReport(f.junitPath, conformance.WriteJUnit, reports), writeReport(f.htmlPath, conformance.WriteHTML, reports))
}

func writeReport(path string, write func(io.Writer, ...conformance.Report) error, reports []conformance.Report) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if len(reports) > 0 {
		err = write(file, reports...)
	}
	return errors.Join(err, file.Close())
}

// verdictOn tells a suite that could not run from checks that failed.
func verdictOn(reports []conformance.Report) error {
	for _, report := range reports {
		if report.Err != nil {
			return fmt.Errorf("%s: %s", report.Name, report.Err.Error())
		}
	}
	return findingsIf(slices.ContainsFunc(reports, func(r conformance.Report) bool { return !r.OK() }))
}

func (a *app) printReports(reports []conformance.Report) error {
	if a.json {
		for _, report := range reports {
			a.result(jsonReportOf(report), "")
		}
		return nil
	}
	var table bytes.Buffer
	if err := conformance.WriteTable(&table, reports...); err != nil {
		return err
	}
	return a.println(strings.TrimSuffix(table.String(), "\n"))
}

type jsonReport struct {
	Backend string       `json:"backend"`
	Server  string       `json:"server,omitempty"`
	Faults  string       `json:"faultsInjectedIn,omitempty"`
	OK      bool         `json:"ok"`
	Partial bool         `json:"partial"`
	Ran     int          `json:"checksRun"`
	Total   int          `json:"checksInSuite"`
	Error   string       `json:"error,omitempty"`
	Checks  []jsonResult `json:"checks"`
}

type jsonResult struct {
	Name     string             `json:"name"`
	Rule     int                `json:"rule,omitempty"`
	Status   conformance.Status `json:"status"`
	Detail   string             `json:"detail,omitempty"`
	KnownBug string             `json:"knownBug,omitempty"`
	Seconds  float64            `json:"seconds"`
}

func jsonReportOf(report conformance.Report) jsonReport {
	out := jsonReport{
		Backend: report.Name, Server: report.Server, Faults: report.Faults, OK: report.OK(),
		Partial: report.Partial(), Ran: len(report.Results), Total: len(conformance.Checks()), Checks: []jsonResult{},
	}
	if report.Err != nil {
		out.Error = report.Err.Error()
	}
	for _, r := range report.Results {
		out.Checks = append(out.Checks, jsonResult{r.Name, r.Rule, r.Status, r.Detail, r.KnownBug, r.Elapsed.Seconds()})
	}
	return out
}
