package svc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Journal is the part of a unit's journal that belongs to one attempt to run
// it. It is bounded by time since boot, which no step of the clock moves.
type Journal struct {
	Unit  string
	Since time.Duration
	// Replaced is an invocation whose last words, on being stopped, do not count.
	Replaced string
}

// Entry is one journal record.
type Entry struct {
	Message    string
	Invocation string // empty for systemd's own lines about the unit
}

// JournalFromNow covers the start that is about to replace the unit's present state.
func JournalFromNow(u Unit) Journal {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail with this clock
	return Journal{Unit: u.Name, Since: time.Duration(now.Nano()), Replaced: u.Invocation}
}

// JournalOf covers the unit's latest start.
func JournalOf(u Unit) Journal { return Journal{Unit: u.Name, Since: u.Uptime} }

// Tail returns up to n last lines.
func (j Journal) Tail(ctx context.Context, n int) ([]string, error) {
	var lines []string
	for entry, err := range j.Entries(ctx, n, false) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, strings.Split(entry.Message, "\n")...)
	}
	return lines[max(0, len(lines)-n):], nil
}

// Entries yields up to backlog past entries and then, with follow, new ones
// until ctx ends.
func (j Journal) Entries(ctx context.Context, backlog int, follow bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		args := []string{"--boot", "--unit=" + j.Unit, "--lines=" + strconv.Itoa(backlog), "--all", "--quiet",
			"--output=json", "--output-fields=MESSAGE,_SYSTEMD_INVOCATION_ID,INVOCATION_ID"}
		if follow {
			args = append(args, "--follow")
		}
		command := exec.CommandContext(ctx, "journalctl", args...)
		stdout, err := command.StdoutPipe()
		if err == nil {
			err = command.Start()
		}
		if err != nil {
			yield(Entry{}, err)
			return
		}
		defer func() { stop(); _ = command.Wait() }() // it ends by the kill, or has said all
		for records := json.NewDecoder(stdout); ; {
			var r record
			if err := records.Decode(&r); err != nil {
				if !errors.Is(err, io.EOF) && ctx.Err() == nil {
					yield(Entry{}, fmt.Errorf("read the journal: %w", err))
				}
				return
			}
			if j.holds(r) && !yield(Entry{string(r.Message), r.Invocation}, nil) {
				return
			}
		}
	}
}

type record struct {
	Message      message `json:"MESSAGE"`
	Microseconds int64   `json:"__MONOTONIC_TIMESTAMP,string"`
	Invocation   string  `json:"_SYSTEMD_INVOCATION_ID"`
	About        string  `json:"INVOCATION_ID"`
}

func (j Journal) holds(r record) bool {
	replaced := j.Replaced != "" && (r.Invocation == j.Replaced || r.About == j.Replaced)
	return !replaced && time.Duration(r.Microseconds)*time.Microsecond >= j.Since
}

// message is text, which journalctl gives as an array of bytes if it is not printable.
type message string

func (m *message) UnmarshalJSON(data []byte) error {
	var raw []byte
	if data[0] == '[' && json.Unmarshal(data, &raw) == nil {
		*m = message(raw)
	} else if json.Unmarshal(data, (*string)(m)) != nil {
		*m = message(data) // a record with several messages
	}
	return nil
}
