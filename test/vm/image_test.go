//go:build vm

package vm

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/standin/release"
)

// Containers cannot run these on a host with cgroup v1.
const (
	bakedVersion = "v1.35.6+rke2r1"
	nextVersion  = "v1.35.7+rke2r1"
)

// buildImage has Packer bake a release into the base image, from one
// executable that holds it.
func buildImage(t *testing.T, dir string) string {
	rkeboot, base := os.Getenv("RKEBOOT_TEST_BINARY"), os.Getenv("RKEBOOT_TEST_BASE_IMAGE")
	if rkeboot == "" || base == "" {
		t.Fatal("use `make test-vm`, which builds rkeboot and the base image")
	}
	embedded, key, output := filepath.Join(dir, "rkeboot"), filepath.Join(dir, "key"), filepath.Join(dir, "output")
	files := writeTree(t, map[string]string{
		"bundle.yaml": "artifact: {source: " + pack(t, bakedVersion) + "}\n",
		"image.yaml":  "version: " + bakedVersion + "\ntoken: " + canary + "\n",
	})
	run(t, rkeboot, "bundle", "--config", files+"/bundle.yaml", "--embed", "--to", embedded)
	run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)

	// Debian's Packer has its builders built in, and cannot read the list of plugins.
	templates := t.TempDir()
	check(t, os.CopyFS(templates, os.DirFS("../../image/packer")))
	check(t, os.Remove(filepath.Join(templates, "plugins.pkr.hcl")))
	t.Setenv("CHECKPOINT_DISABLE", "1")
	t.Setenv("PACKER_CACHE_DIR", t.TempDir())
	args := []string{"packer", "build", "-color=false", "-only=qemu.node"}
	for _, variable := range []string{
		"rkeboot=" + embedded, "config=" + files + "/image.yaml", "first_boot_unit=true", "ssh_key=" + key,
		"base_image=" + base, "base_checksum=none", "accelerator=tcg", "cpu=qemu64", "offline=true", "output_directory=" + output,
	} {
		args = append(args, "-var", variable)
	}
	t.Log(run(t, append(args, templates)...))
	return filepath.Join(output, "rkeboot-node.qcow2")
}

// canary is a secret in the file that is baked.
const canary = "canary-of-the-build"

// inspectImage reads the disk as it is before any boot.
func inspectImage(t *testing.T, image string) {
	raw := filepath.Join(t.TempDir(), "raw")
	run(t, "qemu-img", "convert", "-O", "raw", image, raw)
	ask := func(request string) string {
		return run(t, "debugfs", "-R", request, raw+"?offset=67108864")
	}
	for _, name := range []string{
		"/etc/ssh/ssh_host_ed25519_key", "/home/packer", "/etc/sudoers.d/90-cloud-init-users", "/var/lib/cloud/instance",
		"/var/tmp/rkeboot", "/etc/rancher", "/var/lib/rkeboot/state.json", "/var/lib/systemd/random-seed",
	} {
		if !strings.Contains(ask("stat "+name), "File not found") {
			t.Errorf("the image holds %s", name)
		}
	}
	contains(t, ask("cat /etc/machine-id"), "uninitialized")
	if journals := ask("ls /var/log/journal"); regexp.MustCompile(`[0-9a-f]{32}`).MatchString(journals) {
		t.Errorf("the image holds the build's journal: %s", journals)
	}
	if strings.Contains(ask("cat /etc/passwd"), "packer") {
		t.Error("the image holds the build's account")
	}
	if grep := exec.Command("grep", "-qaF", canary, image); grep.Run() == nil || grep.ProcessState.ExitCode() != 1 {
		t.Error("the file's token is somewhere on the disk")
	}
}

func pack(t *testing.T, version string) string {
	dir := t.TempDir()
	check(t, release.Pack(dir, release.Spec{Version: version}))
	return dir
}

func iso(t *testing.T, label, tree string) string {
	disk := filepath.Join(t.TempDir(), "iso")
	run(t, "xorriso", "-as", "mkisofs", "-r", "-J", "-V", label, "-o", disk, tree)
	return disk
}

func configDrive(t *testing.T, hostname, userData string) string {
	return iso(t, "config-2", writeTree(t, map[string]string{
		"openstack/latest/meta_data.json": `{"uuid": "` + hostname + `", "hostname": "` + hostname + `"}`,
		"openstack/latest/user_data":      userData,
	}))
}

func noCloudDisk(t *testing.T, hostname, userData string) string {
	tree := writeTree(t, map[string]string{"meta-data": "instance-id: " + hostname + "\nlocal-hostname: " + hostname + "\n", "user-data": userData})
	disk := filepath.Join(t.TempDir(), "fat")
	run(t, "mkfs.fat", "-C", "-n", "CIDATA", disk, "1024")
	run(t, "mcopy", "-i", disk, tree+"/meta-data", tree+"/user-data", "::")
	return disk
}

func writeTree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
	return string(output)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}
