package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/transfer"
)

func (a *app) initCommand() *cobra.Command {
	var printOnly bool
	open := func(ctx context.Context, rawURL string) (versa.Repository, error) {
		if printOnly {
			return openUntouched(ctx, rawURL)
		}
		return versa.Open(ctx, rawURL, versa.WithCreate())
	}
	cmd := &cobra.Command{
		Use:   "init [URL]",
		Short: "Create the table, or print its definition and the permissions needed",
		Long:  "Create the table if it is missing. One that exists keeps its records, and another program's is refused.",
		Example: `  versa init 'postgres://admin@localhost/shop?table=records'
  versa init --print 'dynamodb://records?region=us-east-1'`,
		RunE: withTable(open, 0, 0, func(ctx context.Context, repo versa.Repository, _ []string) error {
			if printOnly {
				a.printDefinition(versa.Driver(repo).(driver.Admin)) // every backend linked in is one
				return nil
			}
			if err := transfer.CheckTable(ctx, repo); err != nil {
				return err
			}
			table := versa.Driver(repo).Limits().Table
			a.result(map[string]string{"table": table}, fmt.Sprintf("The table %q is ready.", table))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "send nothing; print the definition and the least permissions for everyday use")
	return cmd
}

func (a *app) printDefinition(admin driver.Admin) {
	schema, permissions := admin.Definition()
	a.result(map[string]string{"schema": schema, "permissions": permissions},
		schema+"\n\n-- The least permissions for everyday use:\n"+permissions)
}

func (a *app) sweepCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sweep [URL]",
		Short: "Remove the rows that have been dead for an hour, and finish stranded commits",
		Long: `Remove the tombstones, receipts and expired records that have been dead for an
hour, in all namespaces. Writers do this as they go, and on DynamoDB and Cosmos DB
the server does, so it is never required.

On Cosmos DB, scan the container and finish the commits across partitions whose
process stopped midway. The next writer of their records would do that too.`,
		Example: "  versa sweep sqlite:shop.db",
		RunE: withTable(openExisting, 0, 0, func(ctx context.Context, repo versa.Repository, _ []string) error {
			rows, err := versa.Sweep(ctx, repo)
			if err != nil {
				return err
			}
			if usesIntents(repo) { // the one such backend leaves dead rows to its server
				a.result(map[string]int{"removed": 0, "finished": rows}, fmt.Sprintf("0 removed, %d stranded finished", rows))
			} else {
				a.result(map[string]int{"removed": rows}, fmt.Sprintf("%d removed", rows))
			}
			if _, sweeps := versa.Driver(repo).(driver.Sweeper); !sweeps {
				a.remark("This server removes dead rows by its own TTL; versa doctor checks that it is on.")
			}
			return nil
		}),
	}
}
