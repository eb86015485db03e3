package crash_test

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/versa-store/versa"
)

// jobVariable turns the test binary into a process that writes until it is killed. It holds a job as JSON.
const jobVariable = "VERSA_CRASH_JOB"

// A job is what a writing process does.
type job struct {
	URL, Name    string
	Writers      int
	Transfers    bool          // its writes are transfers between partitions
	ForceIntents bool          // even if the backend can commit across partitions
	MaxPause     time.Duration // before each write
}

func TestMain(m *testing.M) {
	if text := os.Getenv(jobVariable); text != "" {
		var j job
		if err := json.Unmarshal([]byte(text), &j); err != nil {
			log.Fatal(err)
		}
		writeUntilKilled(j)
		return
	}
	m.Run()
}

// An entry is a line from a writing process. Each write is first reported unknown, before it is begun.
type entry struct {
	Write write
	Fate  fate
}

func writeUntilKilled(j job) {
	ctx, send, opts := context.Background(), write.send, []versa.Option(nil)
	if j.Transfers {
		send, opts = write.transfer, bankOptions(j.ForceIntents)
	}
	repo, err := versa.Open(ctx, j.URL, opts...)
	if err != nil {
		log.Fatal(err)
	}
	var mu sync.Mutex
	report := func(e entry) {
		mu.Lock()
		defer mu.Unlock()
		if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
			log.Fatal(err)
		}
	}
	var number atomic.Int64
	for range j.Writers {
		go func() {
			for {
				time.Sleep(rand.N(j.MaxPause + 1))
				w := write{j.Name, int(number.Add(1))}
				report(entry{w, unknown})
				report(entry{w, fateOf(send(w, ctx, repo))})
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies first
}

// startProcess starts a writing process, and returns what kills it and collects its last words.
func startProcess(t *testing.T, j job, l *ledger) (kill func()) {
	text, _ := json.Marshal(j)
	cmd := exec.Command(os.Args[0])
	// A killed process has no exit status in which to report a data race, so it must stop at one.
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(text), "GORACE=halt_on_error=1"), os.Stderr
	_, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := cmd.Start(); inErr != nil || outErr != nil || err != nil {
		t.Fatal(inErr, outErr, err)
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		var e entry
		for entries := json.NewDecoder(output); entries.Decode(&e) == nil; {
			l.record(e.Write, e.Fate)
		}
	})
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		if err := cmd.Wait(); cmd.ProcessState.Exited() && runtime.GOOS != "windows" {
			t.Errorf("process %s was not ended by the kill: %v", j.Name, err)
		}
	})
	t.Cleanup(kill)
	return kill
}
