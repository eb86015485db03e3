package conformance

import (
	"encoding/xml"
	"io"
	"time"
)

type junitSuites struct {
	XMLName xml.Name     `xml:"testsuites"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Errors     int             `xml:"errors,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Time       float64         `xml:"time,attr"`
	Timestamp  string          `xml:"timestamp,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the reports as JUnit XML, with one test suite for each.
func WriteJUnit(w io.Writer, reports ...Report) error {
	var document junitSuites
	for _, report := range reports {
		document.Suites = append(document.Suites, junitSuiteOf(report))
	}
	text, err := xml.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	return err
}

func junitSuiteOf(report Report) junitSuite {
	suite := junitSuite{
		Name: report.Name, Failures: report.Count(Failed), Skipped: report.Count(NotApplicable),
		Time: seconds(report.Elapsed), Timestamp: report.Started.UTC().Format("2006-01-02T15:04:05"),
		Properties: []junitProperty{{"server", report.Server}, {"faults", report.Faults}, {"extent", report.extent()}},
	}
	for _, result := range report.Results {
		suite.Cases = append(suite.Cases, junitCaseOf(report.Name, result))
	}
	if report.Partial() { // as a case, since few viewers show properties
		suite.Skipped++
		suite.Cases = append(suite.Cases, junitCase{Name: "the other checks", Class: report.Name, Skipped: &junitMessage{Message: report.extent()}})
	}
	if report.Err != nil {
		suite.Errors = 1
		suite.Cases = append(suite.Cases, junitCase{Name: "suite", Class: report.Name, Error: &junitMessage{Message: report.Err.Error()}})
	}
	suite.Tests = len(suite.Cases)
	return suite
}

func junitCaseOf(class string, result Result) junitCase {
	c := junitCase{Name: result.Name, Class: class, Time: seconds(result.Elapsed)}
	switch result.Status {
	case Failed:
		c.Failure = &junitMessage{result.Detail, result.explained()}
	case NotApplicable:
		c.Skipped = &junitMessage{Message: result.Detail}
	case Passed:
	}
	return c
}

// seconds keeps to milliseconds, since encoding/xml writes smaller numbers with an exponent.
func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
