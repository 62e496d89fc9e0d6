package diagnose

import (
	"context"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

const (
	// backlog bounds how far back the journal is read, whatever its size. A
	// fault that keeps a node down is logged again and again.
	backlog = 2000
	// pollEvery is how often the log files are looked at.
	pollEvery = 200 * time.Millisecond
)

// FollowJournal returns once the journal shows that waiting is of no use, and nil when ctx ends.
func (d *Diagnosis) FollowJournal(ctx context.Context, j svc.Journal) *report.Failure {
	for entry, err := range j.Entries(ctx, backlog, true) {
		if err != nil && ctx.Err() == nil {
			d.out.Warnf("cannot follow the journal: %v", err)
		} else if failure := d.observeAll(journal, entry.Message); failure != nil {
			return failure
		}
	}
	return nil
}

// FollowFiles does the same for what the kubelet and containerd have logged since a moment.
func (d *Diagnosis) FollowFiles(ctx context.Context, since time.Time) *report.Failure {
	tails := d.tails(since)
	for {
		for _, t := range tails {
			if failure := d.observeAll(t.name, t.read()); failure != nil {
				return failure
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollEvery):
		}
	}
}

// Review reads the logs once, and returns the last fault that would have ended a wait, or nil.
func (d *Diagnosis) Review(ctx context.Context, j svc.Journal, since time.Time) (final *report.Failure) {
	observe := func(source, text string) {
		for line := range strings.Lines(text) {
			if failure := d.observeAll(source, line); failure != nil {
				final = failure
			}
		}
	}
	for entry := range j.Entries(ctx, backlog, false) { // the caller quotes the journal, and with it any error
		observe(journal, entry.Message)
	}
	for _, t := range d.tails(since) {
		observe(t.name, t.read())
	}
	return final
}

func (d *Diagnosis) observeAll(source, text string) *report.Failure {
	for line := range strings.Lines(text) {
		if failure := d.observe(source, strings.TrimSuffix(line, "\n"), time.Now()); failure != nil {
			return failure
		}
	}
	return nil
}

func (d *Diagnosis) tails(since time.Time) (tails []*tail) {
	for _, name := range d.logFiles() {
		tails = append(tails, &tail{name: name, since: since})
	}
	return tails
}
