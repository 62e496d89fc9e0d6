package facts

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// DefaultPath is a unit's PATH when nothing sets one.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// NvidiaRuntimes are the programs that upstream turns into container runtimes
// if it finds them on its PATH at start.
var NvidiaRuntimes = []string{"nvidia-container-runtime", "nvidia-container-runtime-experimental", "nvidia-container-runtime.cdi"}

// MountDropIn is rkeboot's own addition to the unit. It orders the next boot,
// so a change to it is no reason to restart.
func (s Setup) MountDropIn() string { return path.Join(s.Layout.DropInDir(), "rkeboot-mounts.conf") }

// ContainerdTemplates lists the templates that are there.
func (s Setup) ContainerdTemplates() []string { return s.Files.List(s.Layout.ContainerdDir(), ".tmpl") }

// StartOf records what a start of the unit would read under a setup. extra
// names the file's own `files`.
func (h *Host) StartOf(s Setup, extra []string) Start {
	// Printing sorts a map's keys, so equal meanings give equal digests.
	digest := func(meaning any) string { return host.Digest(fmt.Appendf(nil, "%q", meaning)) }
	start := Start{Settings: digest(s.meaning()), Join: s.JoinDigest(), Inputs: map[string]Input{}}
	add := func(name, digest string, onlySettings bool) {
		if file := s.Files.Stat(name); file.Exists {
			start.Inputs[name] = Input{host.Fingerprint{SHA256: digest}, file.Changed, onlySettings}
		}
	}

	for _, layer := range s.Layers {
		if layer.Kind == MainFile || layer.Kind == DropIn {
			add(layer.Path, digest(layer.Settings), true)
		}
	}
	for _, name := range s.Service.EnvFiles {
		if env := svc.ParseEnvironment(s.Files.Read(name).Data); len(env) > 0 {
			add(name, digest(env), false)
		}
	}
	containerd := s.Layout.ContainerdDir()
	for _, name := range slices.Concat(
		extra, s.UnitFiles, s.Registries.Files(), s.ContainerdTemplates(),
		s.Files.List(containerd+"/config.toml.d", ".toml"), s.Files.List(containerd+"/config-v3.toml.d", ".toml"),
	) {
		if !strings.HasPrefix(name, s.Layout.ManifestsDir()+"/") { // those are applied as they change
			add(name, host.Digest(s.Files.Read(name).Data), false)
		}
	}
	add(s.RegistriesFile(), s.Files.registries(s.RegistriesFile()).digest(), false)
	delete(start.Inputs, s.MountDropIn())

	for _, name := range append(s.nvidiaRuntimes(), s.Layout.Program()) {
		if fingerprint, err := h.fingerprint(name); err == nil {
			start.Inputs[name] = Input{Fingerprint: fingerprint, Changed: s.Files.Stat(name).Changed}
		}
	}
	return start
}

// JoinDigest changes with the server and the token.
func (s Setup) JoinDigest() string {
	return host.Digest([]byte(strings.TrimSuffix(s.Settings.String("server"), "/") + " " + string(s.Token())))
}

// meaning is the settings without what changes nothing: a default that is
// written down, and a value that two layers both give.
func (s Setup) meaning() config.Settings {
	settings := config.Settings{}
	for key, values := range s.Settings.WithDefaults(s.Layout.Distro) {
		for i, value := range values {
			if !slices.Contains(values[i+1:], value) {
				settings[key] = append(settings[key], value)
			}
		}
	}
	return settings
}

// fingerprint reads a program at most once in a run, and not at all if the
// last start or the receipt still vouches for it.
func (h *Host) fingerprint(name string) (host.Fingerprint, error) {
	current, err := h.Root.Fingerprint(name, h.programs[name], h.State.Start.Inputs[name].Fingerprint, h.Receipt.Fingerprint(name))
	h.programs[name] = current
	return current, err
}

func (s Setup) nvidiaRuntimes() (found []string) {
	dirs := strings.Split(cmp.Or(s.Env["PATH"], DefaultPath), ":")
	for _, runtime := range NvidiaRuntimes {
		if dir := s.Files.DirHolding(runtime, dirs); dir != "" {
			found = append(found, path.Join(dir, runtime))
		}
	}
	return found
}

// DirHolding returns the first of dirs that holds a file of that name, or "".
func (f Files) DirHolding(name string, dirs []string) string {
	for _, dir := range dirs {
		if f.Stat(path.Join(dir, name)).Exists {
			return dir
		}
	}
	return ""
}

// StartedWith returns what a running unit read when it started, given what it
// would read now. For a start that rkeboot did not see, only ctime can tell.
func (h *Host) StartedWith(unit svc.Unit, now Start) Start {
	recorded := h.State.Start
	if recorded.Invocation == unit.Invocation {
		return recorded
	}
	then := Start{Invocation: unit.Invocation, Settings: now.Settings, Inputs: maps.Clone(now.Inputs)}
	changedSince := func(name string, input Input) {
		then.Inputs[name] = Input{OnlySettings: input.OnlySettings}
		if input.OnlySettings {
			then.Settings = ""
		}
	}
	for name, input := range now.Inputs {
		// A file untouched since an earlier start is old, whatever the clock says.
		if input.Changed.After(unit.Started) && !input.Changed.Equal(recorded.Inputs[name].Changed) {
			changedSince(name, input)
		}
	}
	for name, input := range recorded.Inputs {
		_, still := now.Inputs[name]
		if !still && h.Files.Stat(h.Root.Nearest(name)).Changed.After(unit.Started) {
			changedSince(name, input)
		}
	}
	return then
}

// Changes lists the files in which next differs from s.
func (s Start) Changes(next Start) []string {
	all := maps.Clone(next.Inputs)
	maps.Copy(all, s.Inputs)
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		before, existed := s.Inputs[name]
		after, exists := next.Inputs[name]
		differs := existed != exists || before.SHA256 != after.SHA256
		if differs && (!all[name].OnlySettings || s.Settings != next.Settings) {
			changed = append(changed, name)
		}
	}
	return changed
}
