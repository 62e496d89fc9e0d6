package plan_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/svc"
	"github.com/rkeboot/rkeboot/test/unit"
)

const (
	agent       = "distribution: k3s\nserver: https://10.0.0.1:6443\ntoken: canary-token\n"
	configFile  = "/etc/rancher/k3s/config.yaml"
	dropIn      = configFile + ".d/50-mine.yaml"
	unitFile    = "/etc/systemd/system/k3s-agent.service"
	credential  = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
	containerd  = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl"
	upstreamEnv = unitFile + ".env"
)

// machine is a directory of files with a pretended unit.
type machine struct {
	t    interface{ Fatal(...any) }
	root host.Root
	unit svc.Unit
	role distro.Role // of that unit
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, root: host.Root(t.TempDir())}
	m.write("/usr/local/bin/k3s", "program")
	m.write("/usr/local/bin/rkeboot", "program")
	return m
}

func (m *machine) must(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) write(name, text string) { m.must(m.root.WriteFile(name, []byte(text), 0o600)) }

func (m *machine) read(name string) string {
	data, _ := m.root.ReadFile(name)
	return string(data)
}

// restart is a start that rkeboot does not see. The pauses outlast a tick of
// the clock that files are stamped by.
func (m *machine) restart() {
	m.unit = svc.Unit{Active: "active", Enabled: true, Invocation: m.unit.Invocation + "+", Started: time.Now()}
	time.Sleep(12 * time.Millisecond)
}

func (m *machine) host() *facts.Host {
	h, err := facts.ReadHost(context.Background(), m.root, nil)
	m.must(err)
	k3s := &h.Installs[slices.Index(distro.All, distro.K3s)]
	k3s.Layout.Role = cmp.Or(m.role, distro.Agent)
	k3s.Units[k3s.Layout.Role] = m.unit
	return h
}

func (m *machine) plan(text string, overwrite bool) *plan.Plan {
	file, err := config.Parse(config.Document{Origin: "test", Text: text})
	m.must(err)
	h := m.host()
	p := plan.Configure(file, h, plan.Identify(file, h, nil), overwrite)
	p.Launch(&artifact.Release{})
	return p
}

// commit applies the first n changes of a plan, as a run does before it dies.
func (m *machine) commit(p *plan.Plan, n int) {
	m.must(p.Refusals.Refusal())
	batch := m.root.NewBatch()
	m.must(facts.States.Stage(batch, p.State))
	for _, change := range p.Changes[:n] {
		switch change.Action {
		case plan.Remove:
			batch.Remove(change.Path)
		case plan.Link:
			m.must(batch.Symlink(change.Target, change.Path))
		default:
			m.must(batch.Write(change.Path, change.Data, change.Mode))
		}
	}
	m.must(batch.Commit())
}

func (m *machine) apply(text string, overwrite bool) {
	p := m.plan(text, overwrite)
	m.commit(p, len(p.Changes))
	if p.State.Replaced = nil; p.Starts() {
		m.unit = svc.Unit{Active: "active", Enabled: true, Invocation: m.unit.Invocation + "+"}
		m.role = p.Layout().Role
		h := m.host()
		p.State.Start = h.StartOf(h.Files.Setup(p.Layout()), p.UserFiles())
		p.State.Start.Invocation = m.unit.Invocation
	}
	m.must(facts.States.Save(m.root, p.State))
}

func TestApplyingAPlanLeavesAnEmptyOne(t *testing.T) {
	value := rapid.SampledFrom([]string{"a", "b", "0644", "no"})
	anyFile := rapid.Custom(func(t *rapid.T) string {
		text := agent
		for _, line := range []string{
			"node-label: [tier=%s]", "kubelet-arg: [cloud-provider=%s]", "extra-config: {novel: %s}", "files: {/etc/%s.pem: text}", "files: {/etc/x.pem: %s}",
			"proxy: {https: 'http://proxy.%s.example:3128'}", "registries: {configs: {hub.example: {auth: {username: u, password: %s}}}}",
		} {
			if key, _, _ := strings.Cut(line, ":"); rapid.Bool().Draw(t, key) && !strings.Contains(text, "\n"+key) {
				text += fmt.Sprintf(line+"\n", value.Draw(t, "value"))
			}
		}
		return text + fmt.Sprintf("prepare-host: %t\n", rapid.Bool().Draw(t, "prepare"))
	})
	m := newMachine(t)
	unit.Property(t, func(t *rapid.T) {
		m.t = t
		interrupted := m.plan(anyFile.Draw(t, "interrupted"), false)
		m.commit(interrupted, rapid.IntRange(0, len(interrupted.Changes)).Draw(t, "changes made"))
		file := anyFile.Draw(t, "applied")
		m.apply(file, false)
		if again := m.plan(file, false); !again.Empty() || len(again.Refusals) > 0 {
			t.Fatal(again.Steps(), again.Refusals)
		}
	})
}

func TestRestartReasons(t *testing.T) {
	const file = agent + "registries: {configs: {hub.example: {tls: {ca_file: /etc/hub.crt}}}}\n"
	for name, test := range map[string]struct {
		change func(*machine)
		want   string
	}{
		"the same bytes again":   {func(m *machine) { m.write(dropIn, m.read(dropIn)); m.write("/usr/local/bin/k3s", "program") }, ""},
		"a comment":              {func(m *machine) { m.write(configFile, "# mine\n"+m.read(configFile)) }, ""},
		"a deleted drop-in":      {func(m *machine) { m.must(os.Remove(m.root.Path(dropIn))) }, dropIn},
		"a registry's CA":        {func(m *machine) { m.write("/etc/hub.crt", "new") }, "/etc/hub.crt"},
		"a unit's drop-in":       {func(m *machine) { m.write(unitFile+".d/a.conf", "[Service]\nNice=1\n") }, unitFile + ".d/a.conf"},
		"an environment file":    {func(m *machine) { m.write(upstreamEnv, "A=1\n") }, upstreamEnv},
		"a containerd template":  {func(m *machine) { m.write(containerd, `{{ template "base" . }}`) }, containerd},
		"the NVIDIA runtime":     {func(m *machine) { m.write("/usr/bin/nvidia-container-runtime", "x") }, "/usr/bin/nvidia-container-runtime"},
		"the program":            {func(m *machine) { m.write("/usr/local/bin/k3s", "another") }, "/usr/local/bin/k3s"},
		"a reboot":               {func(m *machine) { m.restart() }, ""},
		"a clock set back":       {func(m *machine) { m.restart(); m.unit.Started = time.Time{} }, ""},
		"an edit, then a reboot": {func(m *machine) { m.write(dropIn, "debug: false\n"); m.restart() }, ""},
		"a reboot, then an edit": {func(m *machine) { m.restart(); m.write(dropIn, "debug: false\n") }, dropIn},
		"a reboot, then rm":      {func(m *machine) { m.restart(); m.must(os.Remove(m.root.Path(dropIn))) }, dropIn},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.write(dropIn, "debug: true\n")
			m.write("/etc/hub.crt", "old")
			m.apply(file, false)
			test.change(m)
			p := m.plan(file, false)
			if got := strings.Join(p.RestartFor, " "); got != test.want {
				t.Fatalf("restarts for %q, want %q", got, test.want)
			}
			m.commit(p, len(p.Changes))
			if got := strings.Join(m.plan(file, false).RestartFor, " "); got != test.want {
				t.Errorf("after a crash before the restart: %q, want %q", got, test.want)
			}
		})
	}
}

const upstreamUnit = "[Service]\nEnvironmentFile=-/etc/default/%N\nEnvironmentFile=-" + upstreamEnv +
	"\nExecStart=/usr/local/bin/k3s \\\n    agent \\\n\t'--node-label' \\\n\t'a=b' \\\n\t'--snapshotter=native' \\\n\n"

func TestOthersSettingsAreNeverLostSilently(t *testing.T) {
	for name, test := range map[string]struct {
		path, content, file, names string
		kept                       []string
	}{
		"dropped from config.yaml": {configFile, "debug: true\n", "", "sets debug", nil},
		"changed in config.yaml":   {configFile, "token: other-canary\n", "", "sets token", nil},
		"overridden by a drop-in":  {dropIn, "token: other-canary\ndebug: true\n", "", "sets token", []string{"debug"}},
		"overridden by a flag":     {unitFile, upstreamUnit, "snapshotter: overlayfs\n", "sets snapshotter", []string{"--node-label=a=b"}},
		"a proxy":                  {upstreamEnv, "HTTPS_PROXY=http://old\nA=1\n", "proxy: {https: 'http://new'}\n", "sets HTTPS_PROXY", []string{"A=1"}},
		"registries.yaml":          {"/etc/rancher/k3s/registries.yaml", "mirrors: {a.example: {}}\n", "registries: {mirrors: {b.example: {}}}\n", "registries.yaml", nil},
		"one of files":             {"/etc/ca.pem", "theirs", "files: {/etc/ca.pem: mine}\n", "/etc/ca.pem", nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.write(test.path, test.content)
			err := m.plan(agent+test.file, false).Refusals.Refusal()
			if err == nil || !strings.Contains(err.Error(), test.names) {
				t.Fatalf("got %v, want a refusal that says %q", err, test.names)
			}
			p := m.plan(agent+test.file, true)
			if !slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Path == test.path && c.KeepCopy }) {
				t.Errorf("--overwrite keeps no copy: %v", p.Steps())
			}
			if shown := fmt.Sprint(p.Steps()); strings.Contains(shown, "canary") {
				t.Errorf("the plan shows a secret: %s", shown)
			}
			m.apply(agent+test.file, true)
			for _, kept := range test.kept {
				if !strings.Contains(m.read(test.path), kept) {
					t.Errorf("%s lost %q: %s", test.path, kept, m.read(test.path))
				}
			}
			if again := m.plan(agent+test.file, false); !again.Empty() || len(again.Refusals) > 0 {
				t.Error(again.Steps(), again.Refusals)
			}
		})
	}
}

func TestTakingOverNeedsNoRestart(t *testing.T) {
	m := newMachine(t)
	m.write(unitFile, upstreamUnit)
	m.write(upstreamEnv, "K3S_URL='https://10.0.0.1:6443'\nK3S_TOKEN='canary-token'\n")
	m.write(credential, "")
	m.restart()
	p := m.plan(agent+"node-label: a=b\n", false)
	if p.Starts() || len(p.Refusals) > 0 || p.After.Settings.String("snapshotter") != "native" {
		t.Error(p.Steps(), p.Refusals, p.After.Settings)
	}
}

func TestANodeThatHasRunKeepsItsIdentity(t *testing.T) {
	hostname, _ := os.Hostname()
	for file, refused := range map[string]bool{
		agent + "data-dir: /data\n":                      true,
		agent + "node-name: another\n":                   true,
		agent + "role: server\n":                         true,
		strings.Replace(agent, "k3s", "rke2", 1):         true,
		agent + "data-dir: /var/lib/rancher/k3s/\n":      false,
		agent + "node-name: " + hostname + "\n":          false,
		strings.Replace(agent, "10.0.0.1", "lb.test", 1): false,
	} {
		m := newMachine(t)
		m.apply(agent, false)
		m.write(credential, "")
		if got := m.plan(file, true).Refusals; len(got) > 0 != refused {
			t.Errorf("%sgives %v", file, got)
		}
	}
}

func TestADropInCannotChangeTheIdentityEither(t *testing.T) {
	const edit = "/etc/rancher/k3s/config.yaml.d/edit.yaml"
	for _, text := range []string{"data-dir: /data", "node-name: another"} {
		m := newMachine(t)
		m.apply(agent, false)
		m.write(credential, "")
		m.write(edit, text)
		if p := m.plan(agent, false); len(p.Refusals) != 1 || p.Refusals[0].ID != "identity" || !p.Drifted {
			t.Errorf("%s gives %v", text, p.Refusals)
		}
		m.write(edit, "token: another")
		if p := m.plan(strings.Replace(agent, "token:", "#", 1), false); len(p.Refusals) > 0 || !p.Rejoins {
			t.Errorf("another token gives %v, and rejoins %t", p.Refusals, p.Rejoins)
		}
	}
}

func TestAChangeOfRoleSurvivesACrash(t *testing.T) {
	m := newMachine(t)
	m.apply(agent, false)
	p := m.plan(agent+"role: server\n", false)
	m.commit(p, len(p.Changes))
	if again := m.plan(agent+"role: server\n", false); len(again.Refusals) > 0 || len(again.Retire) != 1 {
		t.Errorf("the next run stops %q and refuses for %v", again.Retire, again.Refusals)
	}
}

func TestOnlyAStubTemplateIsRemoved(t *testing.T) {
	for template, removed := range map[string]bool{
		"imports = [\"/etc/containerd/conf.d/*.toml\"]\nversion = 2":         true,
		"version = 2\n\n# by a toolkit\nimports = [\n  \"a\",\n]\n":          true,
		"imports = [\"a\"]\n{{ template \"base\" . }}\n":                     false,
		"imports = [\"a\"]\nversion = 2\n[plugins]\n":                        false,
		"version = 2\nimports = [\"a\"]\n[plugins.cri]\nsandbox = [\"x\"]\n": false,
	} {
		m := newMachine(t)
		m.write(containerd, template)
		if m.apply(agent, false); m.root.Exists(containerd) == removed {
			t.Errorf("%q: removed should be %t", template, removed)
		}
	}
}

func TestUndeliveredChangesGetTheirCommand(t *testing.T) {
	m := newMachine(t)
	m.apply(agent+"node-name: n\nnode-label: [a=1, b=1]\nnode-taint: [old:NoSchedule]\n", false)
	m.write(credential, "")
	warnings := m.plan(agent+"node-name: n\nnode-label: [a=2]\nnode-taint: [new=1:NoExecute]\n", false).Warnings
	for i, want := range []string{"kubectl taint node n old:NoSchedule-`", "kubectl taint node n new=1:NoExecute`", "kubectl label node n b-`"} {
		if len(warnings) != 3 || !strings.HasSuffix(warnings[i], want) {
			t.Fatalf("got %q, want %q among them", warnings, want)
		}
	}
}

func TestRegistriesStayWhenTheKeyGoes(t *testing.T) {
	m := newMachine(t)
	m.apply(agent+"registries: {mirrors: {a.example: {}}}\n", false)
	if p := m.plan(agent, false); !p.Empty() {
		t.Error(p.Steps())
	}
	m.apply(agent, false)
	m.apply(agent+"registries: {mirrors: {b.example: {}}}\n", false) // still rkeboot's to change
}
