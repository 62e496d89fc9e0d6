//go:build linux

package bed

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

const packages = "systemd,systemd-sysv,dbus,cloud-init,iproute2,strace,iptables,kmod,procps,curl,ca-certificates," +
	"mount,e2fsprogs,sqlite3,dosfstools,make,genisoimage,mtools,ignition"

// rootFS is a plain Debian, built once per package list.
var rootFS = sync.OnceValues(func() (string, error) {
	dir := fmt.Sprintf("%s/debian-%.6x", cacheDir, sha256.Sum256([]byte(packages)))
	return dir, locked(dir, func() error {
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
		fmt.Fprintf(os.Stderr, "Building a Debian root file system in %s; this takes a minute, once.\n", dir)
		own, err := scratch()
		if err != nil {
			return err
		}
		partial := filepath.Join(own, "debian")
		// In a mount namespace, so that an interrupted build leaves nothing mounted.
		if err := runQuietly(exec.Command("unshare", "--mount", "mmdebstrap", "--variant=minbase", "--include="+packages,
			"--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
			"--dpkgopt=path-exclude=/usr/share/locale/*", "bookworm", partial)); err != nil {
			return err
		}
		return os.Rename(partial, dir)
	})
})

// cloudConfig keeps cloud-init away from metadata addresses and disks.
const cloudConfig = `datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [bootcmd, write-files, set_hostname]
cloud_config_modules: [runcmd]
cloud_final_modules: [write-files-deferred, scripts-per-boot, scripts-user, final-message]
`

// maskedUnits would spend time and inotify instances, which all machines share, or change files unasked.
var maskedUnits = []string{
	"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer", "e2scrub_reap.service",
	"fstrim.timer", "console-getty.service", "systemd-logind.service", "networking.service", "ifupdown-pre.service",
	"systemd-ask-password-console.path", "systemd-ask-password-wall.path", "systemd-binfmt.service",
	"proc-sys-fs-binfmt_misc.automount", "systemd-sysctl.service", "systemd-pstore.service",
}

// imageLayers are the read-only layers of every machine, as overlayfs wants them:
// rkeboot and the bed's settings over Debian.
var imageLayers = sync.OnceValues(func() (string, error) {
	own, err := scratch()
	if err != nil {
		return "", err
	}
	debian, err := rootFS()
	if err != nil {
		return "", err
	}
	layer := filepath.Join(own, "layer")
	err = errors.Join(
		writeFile(layer+"/etc/cloud/cloud.cfg.d/99-bed.cfg", cloudConfig, 0o644),
		writeFile(layer+"/etc/resolv.conf", "nameserver "+HostIP+"\n", 0o644),
		os.MkdirAll(layer+"/etc/systemd/system", 0o755),
		os.MkdirAll(layer+"/usr/local/bin", 0o755),
		installRkeboot(layer+"/usr/local/bin/rkeboot"))
	for _, unit := range maskedUnits {
		err = errors.Join(err, os.Symlink("/dev/null", layer+"/etc/systemd/system/"+unit))
	}
	return layer + ":" + debian, err
})

// installRkeboot copies the file that RKEBOOT_TEST_BINARY names, else a build of this tree.
func installRkeboot(path string) error {
	if prebuilt := os.Getenv("RKEBOOT_TEST_BINARY"); prebuilt != "" {
		return runQuietly(exec.Command("cp", prebuilt, path))
	}
	tree, err := os.Getwd()
	if err != nil {
		return err
	}
	// go does not link again while the last build is up to date.
	built := fmt.Sprintf("%s/rkeboot-%.6x", cacheDir, sha256.Sum256([]byte(tree)))
	return locked(built, func() error {
		build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", built, "github.com/rkeboot/rkeboot/cmd/rkeboot")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if err := runQuietly(build); err != nil {
			return err
		}
		return os.Link(built, path)
	})
}
