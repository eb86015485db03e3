package conformance

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
)

//go:embed report.html
var pageTemplate string

type htmlPage struct {
	OK      bool
	Partial bool
	Total   int // of the checks in the suite
	Reports []Report
	Topics  []htmlTopic
}

type htmlTopic struct {
	Name string
	Rows []gridRow
}

// WriteHTML writes the reports as one page, which loads nothing and runs no script.
func WriteHTML(w io.Writer, reports ...Report) error {
	page := htmlPage{
		OK:      !slices.ContainsFunc(reports, func(r Report) bool { return !r.OK() }),
		Partial: slices.ContainsFunc(reports, Report.Partial),
		Total:   len(Checks()),
		Reports: reports,
	}
	for _, row := range gridOf(reports) {
		if len(page.Topics) == 0 || page.Topics[len(page.Topics)-1].Name != row.Topic() {
			page.Topics = append(page.Topics, htmlTopic{Name: row.Topic()})
		}
		topic := &page.Topics[len(page.Topics)-1]
		topic.Rows = append(topic.Rows, row)
	}
	t, err := template.New("report").Parse(pageTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, page)
}
