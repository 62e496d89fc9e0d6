package node

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/diagnose"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// The journal's end, up to whichever comes first.
const (
	archivedLines = 2000
	archivedBytes = 1 << 20
)

// writeArchive packs what a bug report needs. It takes no file that may hold
// anything, such as a manifest, and passes the rest through the redactor.
func (r *run) writeArchive(ctx context.Context, name string, health *Health, sickness error) error {
	status, err := r.out.Marshal(health, sickness)
	if err != nil {
		return err
	}
	journal, err := svc.Journal{Unit: r.journal.Unit}.Tail(ctx, archivedLines)
	if err != nil {
		journal = append(journal, err.Error())
	}
	log := strings.Join(journal, "\n") + "\n"
	if len(log) > archivedBytes { // at a line's end, since the redactor does not know half a secret
		_, log, _ = strings.Cut(log[len(log)-archivedBytes:], "\n")
	}
	layout := r.plan.Layout()
	kernel, _ := r.host.Sysctl("kernel.osrelease")

	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, file := range []struct{ name, text string }{
		{"status.json", string(status)},
		{"result.json", r.host.Text(ResultFile)},
		{"settings.yaml", string(r.plan.After.Settings.Shown().YAML())},
		{"host.txt", fmt.Sprintf("KERNEL=%s\n%s\n", kernel, r.host.Text("/etc/os-release"))},
		{"journal.log", log},
		{"kubelet.log", diagnose.LastLines(layout.KubeletLog())},
		{"containerd.log", diagnose.LastLines(layout.ContainerdLog())},
	} {
		text := r.out.Redact(file.text)
		header := &tar.Header{Name: path.Join("rkeboot-status", file.name), Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write([]byte(text)); err != nil {
			return err
		}
	}
	name, err = filepath.Abs(name)
	if err := errors.Join(err, archive.Close(), compressor.Close()); err != nil {
		return err
	}
	return r.root.WriteFile(name, packed.Bytes(), 0o600)
}
