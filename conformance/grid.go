package conformance

import (
	"fmt"
	"slices"
	"time"
)

// A gridRow is one check's results, one for each report. A report that lacks the check has the zero Result.
type gridRow struct {
	Check
	Results []Result
}

// gridOf lays reports side by side.
func gridOf(reports []Report) (rows []gridRow) {
	for column, report := range reports {
		for _, result := range report.Results {
			i := slices.IndexFunc(rows, func(row gridRow) bool { return row.Name == result.Name })
			if i < 0 {
				i, rows = len(rows), append(rows, gridRow{result.Check, make([]Result, len(reports))})
			}
			rows[i].Results[column] = result
		}
	}
	return rows
}

// Summary counts the results, as in "partial run, 153 of 261 checks: 150 passed, 1 failed, 2 n/a in 3.2s".
func (r Report) Summary() string {
	summary := fmt.Sprintf("%s: %d passed, %d failed, %d n/a in %v",
		r.extent(), r.Count(Passed), r.Count(Failed), r.Count(NotApplicable), r.Elapsed.Round(100*time.Millisecond))
	if r.Err != nil {
		return summary + ", and an error"
	}
	return summary
}
