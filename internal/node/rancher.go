package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/rancher"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

const (
	// agentGrace is how long a new agent must run. Its unit is active as soon as
	// it has started, and it exits only then if Rancher does not accept it.
	agentGrace = 3 * time.Second
	// agentWork is how long a restart waits for the agent to finish what it does.
	agentWork = 5 * time.Minute
)

// joinThroughRancher is converge for a file with `rancher`: it brings up the
// system agent, through which Rancher does the rest.
func (r *run) joinThroughRancher(ctx context.Context) error {
	err := r.do(ctx, r.planRegistration, r.checkKernel, r.checkHost, r.checkRelease)
	if err == nil && !r.DryRun {
		err = r.do(ctx, r.stage, r.commit, r.prepareHost, r.startAgent, r.wait, r.watchAgent)
	}
	if failure, ok := errors.AsType[*report.Failure](err); ok {
		failure.JoinAddress = r.file.Rancher.URL
	}
	return err
}

func (r *run) planRegistration(ctx context.Context) error {
	unit, err := r.units.Unit(ctx, distro.SystemAgentUnit)
	if err != nil {
		return err
	}
	r.plan = plan.Registration(r.file, r.host, unit, r.Overwrite)
	r.out.Learn(rancher.TokenIn(r.host.Files.Read(distro.SystemAgentConnection).Data))
	if r.plan.Agent.Register && os.Geteuid() == 0 {
		_, err = r.registrationToken()
	}
	return err
}

func (r *run) registrationToken() (report.Secret, error) {
	name := r.file.Rancher.TokenFile
	if name == "" {
		return r.file.Rancher.Token, nil
	}
	token := strings.TrimSpace(string(r.plan.After.Files.Read(name).Data))
	r.out.Learn(report.Secret(token))
	if token == "" || strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > unicode.MaxASCII }) {
		return "", report.Failf(report.Invalid, "rancher.token-file %s is missing, or holds more or less than a token", name).
			Fixf("write the registration token alone into it, or give its text under `files`")
	}
	return report.Secret(token), nil
}

func (r *run) stageAgent(ctx context.Context) error {
	for _, dir := range []string{distro.SystemAgentConfigDir, distro.SystemAgentDataDir, distro.SystemAgentInterlockDir} {
		if err := r.batch.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	agent := r.plan.Agent
	if !agent.Install {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, r.file.Wait.Timeout)
	defer stop()
	server, err := rancher.Reach(ctx, r.file, r.out)
	if err != nil {
		return err
	}
	program, err := r.batch.Create(agent.Program, 0o755)
	if err != nil {
		return err
	}
	r.out.Stepf("fetching the system agent from %s", r.file.Rancher.URL)
	if err := cmp.Or(server.FetchAgent(ctx, program), program.Close()); err != nil || !agent.Register {
		return err
	}
	return r.register(ctx, server) // only now: Rancher would wait for a machine that has no agent
}

// register keeps the machine's ID before Rancher hears of it, so that a run
// that dies leaves no second machine there.
func (r *run) register(ctx context.Context, server *rancher.Registrar) error {
	token, err := r.registrationToken()
	if err != nil {
		return err
	}
	id := strings.TrimSpace(string(r.host.Files.Read(distro.SystemAgentID).Data))
	fresh := id == ""
	if fresh {
		id = host.Digest([]byte(rand.Text()))[:63] // it becomes a label's value
		if err := r.root.WriteFile(distro.SystemAgentID, []byte(id+"\n"), 0o600); err != nil {
			return err
		}
	}
	r.out.Stepf("registering as %s", strings.Join(r.file.Rancher.Roles, ", "))
	connection, err := server.Register(ctx, id, token)
	if fresh && errors.Is(err, rancher.ErrUnknownToken) {
		_ = os.Remove(distro.SystemAgentID)
	}
	if err != nil {
		return err
	}
	return r.batch.Write(distro.SystemAgentConnection, connection, 0o600)
}

func (r *run) startAgent(ctx context.Context) error {
	p, unit := r.plan, r.plan.Unit()
	r.journal = svc.JournalOf(unit)
	if unit.Loaded && p.Starts() {
		if err := r.units.Reload(ctx); err != nil {
			return err
		}
	}
	if p.Enable {
		if err := r.units.Enable(ctx, unit.Name); err != nil {
			return err
		}
	}
	if !p.Starts() {
		return nil
	}
	if unit.Running() {
		r.out.Stepf("restarting %s for %s, once it is idle", unit.Name, strings.Join(p.RestartFor, ", "))
		_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, agentWork, true, func(context.Context) (bool, error) {
			return !r.root.Exists(distro.SystemAgentBusy), nil // after that long, the marker is a dead agent's
		})
	} else {
		r.out.Stepf("starting %s", unit.Name)
	}
	r.journal = svc.JournalFromNow(unit)
	if err := r.units.Restart(ctx, unit.Name); err != nil {
		return err
	}
	return host.IgnoreAbsent(os.Remove(distro.SystemAgentRestartPending))
}

// watchAgent sees a new agent through its first moments.
func (r *run) watchAgent(ctx context.Context) error {
	if r.file.Wait.For == config.WaitNone || r.plan.Unit().Up() && !r.plan.Starts() {
		return nil
	}
	grace, stop := context.WithTimeout(ctx, agentGrace)
	defer stop()
	for unit, err := range r.units.Watch(grace, r.journal.Unit) {
		if grace.Err() != nil {
			break
		} else if err != nil {
			return err
		} else if !unit.Up() {
			failure := report.Failf(report.NotUp, "%s exited right after its start (%s)", unit.Name, unit.Result).
				Fixf("the unit keeps trying: mend what the journal names; `rkeboot rancher check` finds faults of Rancher's certificate")
			r.addEvidence(ctx, failure)
			return failure
		}
	}
	return ctx.Err()
}
