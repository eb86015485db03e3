package main

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/backends/memory"
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// narrowURL opens narrowTable, which like Cosmos DB commits only within a partition.
const narrowURL = "narrow:"

var narrowTable driver.Store

func init() {
	driver.Register("narrow", driver.Backend{Open: func(context.Context, driver.Config) (driver.Store, error) {
		return narrow{narrowTable}, nil
	}})
}

type narrow struct{ driver.Store }

func (s narrow) Limits() driver.Limits {
	limits := s.Store.Limits()
	limits.SpansPartitions, limits.AlwaysCreate = false, false
	return limits
}

// A dying store fails every write after its first few.
type dying struct {
	driver.Store
	writesLeft atomic.Int32
}

func (s *dying) Write(ctx context.Context, swaps []driver.Swap) ([]driver.Result, error) {
	if s.writesLeft.Add(-1) < 0 {
		return nil, retry.Mark(errors.New("the process is dead"), retry.Permanent)
	}
	return s.Store.Write(ctx, swaps)
}

// The writes that a commit over two partitions has made when its process dies.
const (
	prepared = 1
	decided  = 2
)

// strand makes a new narrowTable whose two records are "old", and has a process die while it makes both "new".
func strand(t *testing.T, writes int32) {
	t.Helper()
	narrowTable = memory.NewStore()
	var ops []versa.Op
	for _, partition := range []string{"a", "b"} {
		key := versa.Key{Partition: partition, ID: "x"}
		ops = append(ops, versa.ReplaceOp(key, []byte(`"new"`), must(open(t, narrowURL).Put(t.Context(), key, []byte(`"old"`)))))
	}
	store := &dying{Store: narrow{narrowTable}}
	store.writesLeft.Store(writes)
	repo := must(versa.New(t.Context(), store))
	defer repo.Close()
	if _, err := repo.Commit(t.Context(), ops); (err == nil) != (writes == decided) {
		t.Fatalf("after %d writes the commit gave %v", writes, err)
	}
}

func wantBoth(t *testing.T, url, value string) {
	t.Helper()
	call(t, exitOK, "ls", url).prints("a\tx\t" + value + "\nb\tx\t" + value + "\n")
}

// forEachDeath runs a test in simulated time, with the value that both records must have.
func forEachDeath(t *testing.T, test func(t *testing.T, value string)) {
	for writes, value := range map[int32]string{prepared: `"old"`, decided: `"new"`} {
		synctest.Test(t, func(t *testing.T) {
			strand(t, writes)
			test(t, value)
		})
	}
}

func TestDoctorReportsStrandedIntentsAndSweepFinishesThem(t *testing.T) {
	forEachDeath(t, func(t *testing.T, value string) {
		call(t, exitOK, "doctor", narrowURL).says("ok    intents") // the commit's process may still be at work
		time.Sleep(2 * time.Second)
		for range 2 { // the doctor changes nothing
			call(t, exitFindings, "doctor", narrowURL).says("MEND  intents: rows stranded", "run versa sweep")
		}
		call(t, exitOK, "sweep", narrowURL).prints("0 removed, 1 stranded finished\n")
		call(t, exitOK, "doctor", narrowURL).says("ok    intents")
		call(t, exitOK, "sweep", "--json", narrowURL).prints(`{"finished":0,"removed":0}` + "\n")
		wantBoth(t, narrowURL, value)
	})
}

// An endless store has a second's worth of rows after every step of a scan.
type endless struct{ driver.Store }

func (s endless) Scan(ctx context.Context, r driver.Range) (rows []driver.Row, next string, err error) {
	if err = retry.Sleep(ctx, time.Second); err == nil && r.Token == "" {
		rows, _, err = s.Store.Scan(ctx, r)
	}
	return rows, "more", err
}

func TestDoctorScansAHugeTableOnlyUntilItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		narrowTable = endless{memory.NewStore()}
		start := time.Now()
		call(t, exitOK, "doctor", narrowURL).says("ok    intents", "in the part of the table")
		if took := time.Since(start); took != examineTimeout {
			t.Errorf("it took %v of simulated time, want %v", took, examineTimeout)
		}

		strand(t, prepared)
		time.Sleep(2 * time.Second)
		narrowTable = endless{narrowTable}
		call(t, exitFindings, "doctor", narrowURL).says("MEND  intents", "stopped: 1, in the part of the table")
	})
}

type unscannable struct{ driver.Store }

func (unscannable) Scan(context.Context, driver.Range) ([]driver.Row, string, error) {
	return nil, "", retry.Mark(errors.New("no queries today"), retry.Permanent)
}

func TestDoctorSaysWhyItCouldNotLookForIntents(t *testing.T) {
	narrowTable = unscannable{memory.NewStore()}
	call(t, exitFindings, "doctor", narrowURL).says("MEND  intents", "no queries today")
}

func TestExportAndCopySeeThroughIntentsAndLeaveOutDecisions(t *testing.T) {
	forEachDeath(t, func(t *testing.T, value string) {
		exported := call(t, exitOK, "export", narrowURL).stdout
		if strings.Count(exported, "\n") != 2 || strings.Count(exported, `"value":`+value) != 2 {
			t.Errorf("want two records of %s, but the export is\n%s", value, exported)
		}
		target := newFile(t)
		call(t, exitOK, "copy", narrowURL, target)
		call(t, exitOK, "diff", narrowURL, target)
		wantBoth(t, target, value)

		time.Sleep(2 * time.Second)
		call(t, exitOK, "sweep", narrowURL)
		call(t, exitOK, "export", narrowURL).prints(exported)
	})
}

func TestCopyWritesOverIntents(t *testing.T) {
	forEachDeath(t, func(t *testing.T, _ string) {
		source := newFile(t)
		for _, partition := range []string{"a", "b"} {
			feed(t, `"copied"`, exitOK, "put", source, partition, "x")
		}
		call(t, exitOK, "copy", "--overwrite", source, narrowURL)
		call(t, exitOK, "diff", source, narrowURL)
		wantBoth(t, narrowURL, `"copied"`)
	})
}
