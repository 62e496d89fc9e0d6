package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/report"
)

// SaveDatastore takes a server's snapshot, while the old version still runs.
func (t *Transaction) SaveDatastore(ctx context.Context) error {
	if !t.isServer() || !t.ChangesVersion() || !t.options.Snapshot {
		return nil
	}
	var save func(context.Context, string) (string, error)
	switch {
	case t.root.Exists(t.layout().EtcdDir()):
		save = t.saveEtcd
	case t.setup.Settings.Has("datastore-endpoint"):
		t.out.Warnf("the datastore is external, so rkeboot takes no snapshot of it")
		return nil
	case t.usesOthersEtcd():
		return nil // the members take theirs
	default:
		save = t.saveSQLite
	}
	if err := t.tell(ctx, "saving a snapshot"); err != nil {
		return err
	}
	ctx, cancel := t.patiently(ctx)
	defer cancel()
	saved, err := save(ctx, "rkeboot-"+t.From.Tag())
	if err != nil {
		return report.Failf(report.Blocked, "no snapshot: %w", err).Fixf("mend that, or set upgrade.snapshot to false")
	}
	t.out.Stepf("saved %s", saved)
	if t.Snapshot != "" {
		return nil
	}
	if t.Snapshot = saved + " on " + t.Node; !t.holding {
		return nil
	}
	return t.api.Announce(ctx, cluster.Rollout{Target: t.To, Snapshot: t.Snapshot})
}

func (t *Transaction) snapshotsDir() string {
	return cmp.Or(t.setup.Settings.String("etcd-snapshot-dir"), t.layout().SnapshotsDir())
}

var snapshotSaved = regexp.MustCompile(`Snapshot (\S+) saved`)

// saveEtcd passes on the settings that may stand only in the unit, where the
// program would not look.
func (t *Transaction) saveEtcd(ctx context.Context, name string) (string, error) {
	args := []string{"etcd-snapshot", "save", "--name", name, "--data-dir", t.layout().DataDir}
	if t.setup.Settings.Has("log") { // or the answer would go to that file
		args = append(args, "--log=")
	}
	if port := cmp.Or(t.setup.Settings.String("supervisor-port"), t.setup.Settings.String("https-listen-port")); port != "" {
		args = append(args, "--etcd-server", "https://127.0.0.1:"+port)
	}
	output, err := exec.CommandContext(ctx, t.layout().Program(), args...).CombinedOutput()
	saved := snapshotSaved.FindSubmatch(output)
	if err != nil || saved == nil {
		output = bytes.TrimSpace(output)
		return "", fmt.Errorf("%s etcd-snapshot save: %s", t.layout().Distro.Name, output[bytes.LastIndexByte(output, '\n')+1:])
	}
	return path.Join(t.snapshotsDir(), path.Base(string(saved[1]))), nil
}

func (t *Transaction) saveSQLite(ctx context.Context, name string) (string, error) {
	dir := path.Join(t.snapshotsDir(), fmt.Sprintf("%s-%s-%d", name, t.Node, time.Now().Unix()))
	return dir, copySQLite(ctx, t.root, t.layout().SQLiteFile(), dir)
}
