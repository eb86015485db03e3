package transfer

import (
	"context"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
)

// Export gives emit the line of each live record and receipt, without a line
// break, and returns how many. The line is emit's only until it returns.
func Export(ctx context.Context, repo versa.Repository, emit func(line []byte) error) (lines int, err error) {
	t, err := tableOf(repo)
	if err != nil {
		return 0, err
	}
	var line []byte
	err = t.eachPage(ctx, func(page []driver.Row) error {
		for i := range page {
			line = appendLine(line[:0], &page[i])
			if err := emit(line); err != nil {
				return err
			}
			lines++
		}
		return nil
	})
	return lines, err
}
