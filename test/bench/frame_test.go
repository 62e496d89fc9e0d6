//go:build bench && linux

// Package bench measures whole processes against the project's targets. A case
// is a test: it measures contenders and judges the medians. A missed target is
// marked in the closing table, and fails the run.
package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/rkeboot/rkeboot/test/bed"
)

const (
	mb     = 1_000_000
	missed = "MISSED"
)

var (
	runsFlag = flag.Int("runs", 0, "runs of each contender, in place of each case's own number")

	workDir string // on a disk, and shared by all cases
	table   strings.Builder
)

func TestMain(m *testing.M) {
	var err error
	if workDir, err = os.MkdirTemp("/var/tmp", "rkeboot-bench-"); err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(workDir)
	aligned := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(aligned, "\nCASE\tMEASURED\tTARGET\t\n", table.String())
	_ = aligned.Flush()
	if strings.Contains(table.String(), missed) {
		code = 1
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var build = sync.OnceValue(func() error {
	command := exec.Command("go", "build", "-ldflags=-s -w", "-o", workDir, "../../cmd/rkeboot", "./stopwatch")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
})

// rkeboot returns the path of the program under test.
func rkeboot(t *testing.T) string {
	must(t, build())
	return filepath.Join(workDir, "rkeboot")
}

func stopwatch(t *testing.T) string { return filepath.Join(filepath.Dir(rkeboot(t)), "stopwatch") }

// sample is one run, or the summary of several: median time, highest peak.
type sample struct {
	took time.Duration
	peak int64 // bytes; 0 if not measured
}

// contender is one way to do a job. What run does outside its sample is not timed.
type contender struct {
	name string
	run  func() sample
}

// process times a command on this machine, which must succeed.
func process(t *testing.T, command ...string) sample {
	t.Helper()
	output, err := exec.Command(stopwatch(t), command...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
	return readStopwatch(t, string(output))
}

// withWorkDir lets a machine see workDir, which [processIn] needs.
func withWorkDir(t *testing.T) bed.Option { return bed.Bind(filepath.Dir(rkeboot(t)), "/bench") }

// processIn times a command in a machine, which must end with the given code.
func processIn(t *testing.T, m *bed.Machine, exit int, command ...string) sample {
	t.Helper()
	result := m.Run(append([]string{"/bench/stopwatch"}, command...)...)
	if result.Exit != exit {
		t.Fatalf("%q: %s", command, result)
	}
	return readStopwatch(t, result.Stderr)
}

func readStopwatch(t *testing.T, output string) (s sample) {
	output = strings.TrimSpace(output)
	_, err := fmt.Sscan(output[strings.LastIndex(output, "\n")+1:], &s.took, &s.peak)
	must(t, err)
	s.peak <<= 10
	return s
}

// measure runs the contenders in turns, so that the machine's moods hit all
// alike, and returns a summary of each.
func measure(t *testing.T, runs int, contenders ...contender) []sample {
	t.Helper()
	if *runsFlag > 0 {
		runs = *runsFlag
	}
	times, summaries := make([][]time.Duration, len(contenders)), make([]sample, len(contenders))
	for range runs {
		for i, c := range contenders {
			s := c.run()
			times[i], summaries[i].peak = append(times[i], s.took), max(summaries[i].peak, s.peak)
		}
	}
	for i, c := range contenders {
		slices.Sort(times[i])
		summaries[i].took = times[i][runs/2]
		t.Logf("%s: median %s of %d runs (%s to %s), peak %d MB",
			c.name, short(summaries[i].took), runs, short(times[i][0]), short(times[i][runs-1]), summaries[i].peak/mb)
	}
	return summaries
}

func short(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

// judge adds a row to the table. One without a target only informs.
func judge(what, measured, target string, met bool) {
	verdict := "met"
	if target == "" {
		verdict = ""
	} else if !met {
		verdict = missed
	}
	fmt.Fprintf(&table, "%s\t%s\t%s\t%s\n", what, measured, target, verdict)
}

func wantWithin(what string, s sample, limit time.Duration) {
	judge(what, short(s.took).String(), limit.String(), s.took <= limit)
}

func wantMemory(what string, s sample, limitMB int64) {
	judge(what, fmt.Sprintf("%d MB", s.peak/mb), fmt.Sprintf("%d MB", limitMB), s.peak <= limitMB*mb)
}

// wantSpeedup compares with a peer; a ratio of 0 sets no target.
func wantSpeedup(what string, ours, peer sample, ratio float64) {
	got, target := peer.took.Seconds()/ours.took.Seconds(), ""
	if ratio > 0 {
		target = fmt.Sprintf("%gx", ratio)
	}
	judge(what, fmt.Sprintf("%.2fx (%s against %s)", got, short(ours.took), short(peer.took)), target, got >= ratio)
}
