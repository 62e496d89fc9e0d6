package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/diagnose"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

const (
	journalLines = 50
	probeEvery   = time.Second
)

// watcher looks, beside the wait for a unit, for a reason to end it: in the
// logs, and at a server that was not up before.
type watcher struct {
	*diagnose.Diagnosis
	plan    *plan.Plan
	journal svc.Journal
	// attached is when this run joined a start that it did not make.
	attached time.Time
	obstacle atomic.Pointer[report.Finding] // the step at which the join stands

	spawn            func(func(context.Context) *report.Failure)
	stop             func()
	started, tailing bool
}

// watch returns a context that ends, with a failure as its cause, once the
// watcher has found one. Nothing runs until [watcher.follow].
func (r *run) watch(ctx context.Context) (context.Context, *watcher) {
	w := &watcher{Diagnosis: r.diagnosis(), plan: r.plan, journal: r.journal}
	if !r.plan.Starts() { // what it logged earlier may since have been mended
		w.journal, w.attached = svc.JournalFromNow(svc.Unit{Name: r.journal.Unit}), time.Now()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var group sync.WaitGroup
	w.stop = func() { cancel(nil); group.Wait() }
	w.spawn = func(look func(context.Context) *report.Failure) {
		group.Go(func() {
			if failure := look(ctx); failure != nil {
				cancel(failure)
			}
		})
	}
	return ctx, w
}

func (r *run) diagnosis() *diagnose.Diagnosis {
	r.learnNewSecrets()
	return diagnose.New(r.out, r.plan.Layout(), r.plan.After.Settings.String("server"))
}

// learnNewSecrets is for those that a start makes, such as a first server's token.
func (r *run) learnNewSecrets() {
	r.out.Learn(facts.NewFiles(r.root).Setup(r.plan.Layout()).Secrets()...)
}

// follow takes each state of the unit. A run with nothing to wait for never gets here.
func (w *watcher) follow(unit svc.Unit) {
	if !w.started {
		w.started = true
		w.spawn(func(ctx context.Context) *report.Failure { return w.FollowJournal(ctx, w.journal) })
		w.spawn(w.probe)
	}
	// The files have no invocation ids: they count once the old process is gone.
	since := w.attached
	if since.IsZero() && unit.Uptime >= w.journal.Since {
		since = unit.Started
	}
	if !w.tailing && !since.IsZero() {
		w.tailing = true
		w.spawn(func(ctx context.Context) *report.Failure { return w.FollowFiles(ctx, since) })
	}
}

func (w *watcher) probe(ctx context.Context) *report.Failure {
	for {
		obstacle, final := checks.Join(ctx, w.plan)
		if ctx.Err() != nil { // the probe was cut short, and saw nothing
			return nil
		}
		if w.obstacle.Store(obstacle); final {
			return notJoined(obstacle)
		}
		pause(ctx, probeEvery)
	}
}

func notJoined(obstacle *report.Finding) *report.Failure {
	if obstacle == nil {
		return nil
	}
	return report.Failf(report.NotUp, "%s: %s", obstacle.ID, obstacle.Observed).Fixf("%s", obstacle.Fix)
}

// explain adds the likeliest cause to a symptom.
func (w *watcher) explain(symptom *report.Failure) *report.Failure {
	if obstacle := w.obstacle.Load(); obstacle != nil {
		return because(symptom, notJoined(obstacle))
	}
	return because(symptom, w.Suspect())
}

func because(symptom, cause *report.Failure) *report.Failure {
	if cause == nil {
		return symptom
	}
	return report.Failf(report.NotUp, "%s: %s", symptom.Cause, cause.Cause).Fixf("%s", cause.Fix)
}

func (r *run) addEvidence(ctx context.Context, failure *report.Failure) {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	lines, err := r.journal.Tail(ctx, journalLines)
	if err != nil {
		lines = append(lines, err.Error())
	}
	r.learnNewSecrets()
	failure.Logs = append(failure.Logs, report.Excerpt{Source: "journal of " + r.journal.Unit, Lines: lines})
}
