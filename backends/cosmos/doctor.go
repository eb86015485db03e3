package cosmos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/versa-store/versa/driver"
)

const recreate = `create another with "versa init", and move any records with "versa copy"`

// Examine leaves out the account's settings over a caller's own client, for which the SDK does not show them.
func (s *store) Examine(ctx context.Context) ([]driver.Finding, error) {
	findings, err := s.examineContainer(ctx)
	if err != nil || s.own == nil {
		return findings, err
	}
	a, err := s.own.readAccount(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the account's settings: %w", err)
	}
	return append(findings, examineConsistency(&a), examineRegions(&a, s.own.router.preferred)), nil
}

func (s *store) examineContainer(ctx context.Context) ([]driver.Finding, error) {
	c, err := s.readContainer(ctx, false)
	if err != nil {
		return nil, err
	}
	// Another program's container must get no advice: time to live might delete its documents.
	findings := []driver.Finding{examinePartitionKey(c)}
	if !hasOurPartitionPath(c) {
		return findings, nil
	}
	switch err := s.checkEveryDocument(ctx); {
	case errors.Is(err, errForeignDocument):
		return append(findings, driver.Finding{Check: "documents", Detail: errForeignDocument.Error(), Remedy: ownContainerRemedy}), nil
	case err != nil:
		return findings, err
	}
	return append(findings, examineTTL(c), examineIndexes(c), driver.Finding{Check: "documents", Detail: "all are Versa's"}), nil
}

func examinePartitionKey(c *azcosmos.ContainerProperties) driver.Finding {
	f := driver.Finding{Check: "schema", Remedy: recreate}
	switch key := c.PartitionKeyDefinition; {
	case !hasOurPartitionPath(c):
		f.Detail = fmt.Sprintf("its partition key is %q, not %s", key.Paths, partitionPath)
	case key.Version < 2:
		f.Detail = "its partition key has hash version 1, which cannot tell long partitions apart"
	case c.UniqueKeyPolicy != nil && len(c.UniqueKeyPolicy.UniqueKeys) > 0:
		f.Detail = "it has unique keys, which would refuse valid writes"
	default:
		f.Detail, f.Remedy = "partitioned by "+partitionPath+", with hash version 2", ""
	}
	return f
}

func examineTTL(c *azcosmos.ContainerProperties) driver.Finding {
	if c.DefaultTimeToLive == nil {
		return driver.Finding{Check: "TTL", Detail: "off, so tombstones and expired records are never removed",
			Remedy: `set the container's time to live to "On (no default)", that is -1`}
	}
	return driver.Finding{Check: "TTL", Detail: "on"}
}

func examineIndexes(c *azcosmos.ContainerProperties) driver.Finding {
	var missing []string
	for _, wanted := range indexedPaths {
		if !isIndexed(c.IndexingPolicy, wanted.Path) {
			missing = append(missing, wanted.Path)
		}
	}
	if missing != nil {
		return driver.Finding{Check: "indexes", Detail: "not indexed: " + strings.Join(missing, ", "),
			Remedy: `give the container the indexing policy that "versa init" prints`}
	}
	return driver.Finding{Check: "indexes", Detail: "listings and filters are served by the index"}
}

// isIndexed takes a path of one member. A rule for that member outranks the one for the root.
func isIndexed(policy *azcosmos.IndexingPolicy, path string) bool {
	if policy == nil {
		return true
	}
	if !strings.EqualFold(string(policy.IndexingMode), string(azcosmos.IndexingModeConsistent)) {
		return false
	}
	for _, rule := range []string{path, path[:len(path)-1] + "*", "/*"} {
		if slices.Contains(policy.ExcludedPaths, azcosmos.ExcludedPath{Path: rule}) {
			return false
		}
		if slices.Contains(policy.IncludedPaths, azcosmos.IncludedPath{Path: rule}) {
			return true
		}
	}
	return false
}

func examineConsistency(a *account) driver.Finding {
	f := driver.Finding{Check: "consistency level", Detail: a.Consistency.Level}
	switch azcosmos.ConsistencyLevel(a.Consistency.Level) {
	case azcosmos.ConsistencyLevelStrong, azcosmos.ConsistencyLevelBoundedStaleness:
		f.Detail += ": every read is the latest"
	case azcosmos.ConsistencyLevelSession:
		f.Detail += ": no update is lost, but a read may miss another repository's latest write"
	default:
		f.Detail += ": replicas do not wait for this repository's writes, so reads are repeated"
		f.Remedy = "set the account's default consistency to Session or stronger"
	}
	return f
}

func examineRegions(a *account, preferred []string) driver.Finding {
	f := driver.Finding{Check: "regions", Detail: fmt.Sprintf("%d for reads, %d for writes", len(a.Readable), len(a.Writable))}
	if len(a.Writable) > 1 {
		f.Detail += ", of which Versa uses the first"
	}
	if unknown := slices.DeleteFunc(slices.Clone(preferred), func(name string) bool { return a.readHost(name) != "" }); len(unknown) > 0 {
		f.Detail += "; the account is not in " + strings.Join(unknown, ", ")
		f.Remedy = "correct the URL parameter regions"
	}
	return f
}
