package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
	"github.com/rkeboot/rkeboot/internal/upgrade"
)

const (
	apiPatience = 5 * time.Second
	// lately is how far back the logs of a unit that has come up still say anything.
	lately = 2 * time.Minute
)

// Health is how a node is now.
type Health struct {
	Distribution string         `json:"distribution"`
	Role         distro.Role    `json:"role"`
	Version      distro.Version `json:"version,omitzero"`
	Unit         svc.Unit       `json:"unit"`
	Node         *cluster.Node  `json:"node,omitempty"`
	// RestartFor lists the files that changed since the unit started.
	RestartFor []string `json:"restartFor,omitempty"`
	Upgrade    []string `json:"upgrade,omitempty"`
	Archive    string   `json:"archive,omitempty"`
}

// Text gives one fact a line.
func (h *Health) Text() string {
	var b strings.Builder
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%-8s %s\n", name, value)
		}
	}
	row("version", fmt.Sprintf("%s %s %s", distro.Named(h.Distribution), h.Version, h.Role))
	row("unit", fmt.Sprintf("%s is %s (%s), with %d restarts", h.Unit.Name, h.Unit.Active, h.Unit.Sub, h.Unit.Restarts))
	if node := h.Node; node != nil {
		state := " is not Ready"
		if node.Ready {
			state = " is Ready"
		}
		if node.Cordoned {
			state += " and cordoned"
		}
		row("node", node.Name+state)
	}
	if len(h.RestartFor) > 0 {
		row("restart", "pending for "+strings.Join(h.RestartFor, ", "))
	}
	for _, line := range h.Upgrade {
		row("upgrade", line)
	}
	row("archive", h.Archive)
	return b.String()
}

// Status reports on this host's node, and fails with the diagnosis if it is
// sick. Given a path, it writes an archive for a bug report there.
func Status(ctx context.Context, out *report.Output, archive string) (*Health, error) {
	r := newRun(out, Options{})
	defer r.close()
	if err := r.do(ctx, r.readHost, r.adoptNode); err != nil {
		return nil, err
	}
	p := r.plan
	health := &Health{Distribution: p.Layout().Distro.Name, Role: p.Layout().Role, Version: r.versionInUse(ctx), Unit: p.Unit()}
	if health.Unit.Running() {
		now := r.host.StartOf(p.Before, p.UserFiles())
		health.RestartFor = r.host.StartedWith(health.Unit, now).Changes(now)
	}
	var err error
	if health.Upgrade, err = upgrade.Status(ctx, p); err != nil {
		return health, err
	}
	if symptom := r.symptom(ctx, health); symptom != nil {
		err = r.diagnose(ctx, symptom)
	}
	if archive != "" {
		if err := r.writeArchive(ctx, archive, health, err); err != nil {
			return health, err
		}
		health.Archive = archive
	}
	return health, err
}

// adoptNode takes the node as it is for the plan, whoever set it up.
func (r *run) adoptNode(context.Context) error {
	if os.Geteuid() != 0 {
		return report.Failf(report.Invalid, "only root can read a node's files").Fixf("run it with sudo")
	}
	install, ok := r.host.Node()
	if !ok && r.host.State.Unit == distro.SystemAgentUnit {
		return report.Failf(report.NotUp, "this host is registered with Rancher, which has not made a node of it yet").
			Fixf("see the machine in Rancher, and `journalctl -u %s`", distro.SystemAgent)
	} else if !ok {
		return report.Failf(report.NotUp, "this host is not a node: neither RKE2 nor K3s has been started").
			Fixf("see %s for the last run's verdict, or run `rkeboot check`", ResultFile)
	}
	r.file = &config.File{}
	if kept, err := config.Parse(r.host.State.Kept); err == nil {
		r.file = kept
		r.out.Learn(kept.Secrets()...)
	}
	r.plan = &plan.Plan{File: r.file, Host: r.host, Install: install, Before: install.Setup, After: install.Setup}
	r.journal = svc.JournalOf(r.plan.Unit())
	return nil
}

func (r *run) versionInUse(ctx context.Context) distro.Version {
	installed, _ := artifact.InstalledVersion(ctx, r.root, r.plan.Layout().Program(), r.host.Receipt) // a broken program shows as none
	running, _ := r.host.RunningVersion(ctx, r.plan.Install, installed)
	return cmp.Or(running, installed)
}

// symptom returns what is wrong, if anything, and fills in the Node.
func (r *run) symptom(ctx context.Context, health *Health) *report.Failure {
	switch unit := health.Unit; {
	case unit.Crashed():
		return keepsExiting(unit)
	case !unit.Running():
		return report.Failf(report.NotUp, "%s is %s", unit.Name, cmp.Or(unit.Active, "not installed")).Fixf("run `rkeboot` to start it")
	case !unit.Up():
		return report.Failf(report.NotUp, "%s is not active after %s", unit.Name, time.Since(unit.Started).Round(time.Second)).
			Fixf("the unit keeps trying: mend what the journal names")
	case r.plan.After.Settings.Bool("disable-agent"):
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, apiPatience)
	defer stop()
	client, name, err := r.ownClient()
	var node cluster.Node
	if err == nil {
		node, err = client.Node(ctx, name)
	}
	if err != nil {
		return report.Failf(report.NotUp, "cannot read the Node: %w", err).Fixf("run `rkeboot status` on the servers")
	}
	if health.Node = &node; !node.Ready {
		return report.Failf(report.NotUp, "node %s is not Ready: %s", name, node.Reason).Fixf("mend what the kubelet's log names")
	}
	return nil
}

// diagnose looks where a wait would have: at the server, then in the logs.
func (r *run) diagnose(ctx context.Context, symptom *report.Failure) *report.Failure {
	unit, diagnosis := r.plan.Unit(), r.diagnosis()
	journal, since := r.journal, unit.Started
	if unit.Up() && time.Since(since) > lately {
		journal.Since, since = svc.JournalFromNow(unit).Since-lately, time.Now().Add(-lately)
	}
	final := diagnosis.Review(ctx, journal, since)
	obstacle, _ := checks.Join(ctx, r.plan)
	failure := because(symptom, cmp.Or(notJoined(obstacle), final, diagnosis.Suspect()))
	failure.JoinAddress = r.plan.After.Settings.String("server")
	r.addEvidence(ctx, failure)
	failure.Logs = append(failure.Logs, diagnosis.Excerpts()...)
	return failure
}
