//go:build bench && linux

package bench

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/test/bed"
)

func bake(t *testing.T, program, text string) contender {
	file := saved(t, text)
	return inEmptyDir(t, filepath.Base(program)+" bake", func(root string) sample {
		return process(t, program, "bake", "--config", file, "--root", root)
	})
}

func bakeFrom(t *testing.T, dir string) contender {
	return bake(t, rkeboot(t), artifactFile(t, dir, dir))
}

// baseline is a script that takes the arguments ARTIFACT_DIR ROOT openssl.
// Without one, the same steps are done by [byShell].
func baseline(t *testing.T, dir string) contender {
	script := cmp.Or(os.Getenv("RKEBOOT_BENCH_BASELINE"), "../../../shared/baseline/install-steps")
	if _, err := os.Stat(script); err != nil {
		t.Logf("no baseline script, so the built-in steps stand in: %v", err)
		return byShell(t, dir, "tar -xzf "+rke2Tar)
	}
	return inEmptyDir(t, "baseline", func(root string) sample { return process(t, "sh", script, dir, root, "openssl") })
}

// byShell copies and hashes each file as a shell installer does, and then runs unpack.
func byShell(t *testing.T, dir, unpack string) contender {
	script := `cd "$2"; cp "$1"/* .; openssl dgst -sha256 * >/dev/null; ` + unpack + `; sync -f .`
	return inEmptyDir(t, "shell", func(root string) sample { return process(t, "sh", "-ec", script, "-", dir, root) })
}

func TestInstall(t *testing.T) {
	dir := standardWorkload(t)
	got := measure(t, 7, bakeFrom(t, dir), baseline(t, dir), contender{"one SHA-256 pass", func() sample {
		return process(t, "openssl", "dgst", "-sha256", filepath.Join(dir, rke2Images+".tar.zst"))
	}})
	wantSpeedup("bake from a directory, against the baseline", got[0], got[1], 2)
	wantSpeedup("bake, against one SHA-256 pass over the images", got[0], got[2], 0)
	wantMemory("bake, peak memory with 800 MB of images", got[0], 80)
}

func TestHugeArchive(t *testing.T) {
	dir := hugeWorkload(t)
	file := saved(t, artifactFile(t, dir, dir))
	got := measure(t, 1, bakeFrom(t, dir), inEmptyDir(t, "bundle", func(to string) sample {
		return process(t, rkeboot(t), "bundle", "--config", file, "--to", to)
	}))
	wantMemory("bake, peak memory with 8 GB of images", got[0], 80)
	wantMemory("bundle, peak memory with 8 GB of images", got[1], 256)
}

func TestEmbedded(t *testing.T) {
	dir, embedded := standardWorkload(t), filepath.Join(workDir, "rkeboot-embedded")
	defer os.Remove(embedded)
	bundled := process(t, rkeboot(t), "bundle", "--config", saved(t, artifactFile(t, dir, dir)), "--to", embedded, "--embed")
	wantMemory("bundle --embed, peak memory with 800 MB of images", bundled, 256)
	got := measure(t, 15, bake(t, embedded, "distribution: rke2\n"), bakeFrom(t, dir))
	const noise = 0.05
	wantSpeedup("bake from the embedded payload, against a directory", got[0], got[1], 1-noise)
}

func TestColdCache(t *testing.T) {
	dir := standardWorkload(t)
	cold := func(c contender) contender {
		return contender{c.name, func() sample {
			for _, name := range []string{rke2Tar, rke2Images + ".tar.zst"} {
				file, err := os.Open(filepath.Join(dir, name))
				must(t, err)
				must(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
				must(t, file.Close())
			}
			return c.run()
		}}
	}
	got := measure(t, 3, cold(bakeFrom(t, dir)), cold(baseline(t, dir)))
	wantSpeedup("bake with a cold cache, against the baseline", got[0], got[1], 0)
}

func TestK3s(t *testing.T) {
	dir := workload(t, "k3s", bed.K3s, 75*mb, func(dir string) {
		writeImages(t, filepath.Join(dir, "k3s-airgap-images-"+runtime.GOARCH+".tar.zst"), 200*mb, noise())
	})
	got := measure(t, 5, bakeFrom(t, dir), byShell(t, dir, "true"))
	wantSpeedup("bake K3s (75 MB and 200 MB), against shell steps", got[0], got[1], 0)
}

func TestManyArchives(t *testing.T) {
	dir := workload(t, "many", bed.RKE2, 120*mb, func(dir string) {
		for i := range 200 {
			writeImages(t, filepath.Join(dir, fmt.Sprintf("rke2-images-set%d.linux-%s.tar.zst", i, runtime.GOARCH)), 2*mb, noise())
		}
	})
	got := measure(t, 5, bakeFrom(t, dir), byShell(t, dir, "tar -xzf "+rke2Tar))
	wantSpeedup("bake 200 archives of 2 MB, against shell steps", got[0], got[1], 0)
	wantMemory("bake, peak memory with 200 archives", got[0], 80)
}

func TestXZ(t *testing.T) {
	dir := workload(t, "xz", bed.RKE2, 0, func(dir string) {
		program, err := os.Open(rkeboot(t)) // image layers are mostly programs
		must(t, err)
		defer program.Close()
		const size = 30 * mb
		writeImages(t, filepath.Join(dir, rke2Images+".tar"), 2*size, io.MultiReader(io.NewSectionReader(program, 0, size), io.NewSectionReader(program, 0, size)))
		shell(t, dir, "xz -1 -T0 "+rke2Images+".tar")
	})
	got := measure(t, 3, bakeFrom(t, dir), byShell(t, dir, "tar -xzf "+rke2Tar+"; xz -dc *.xz | zstd -1 >images.tar.zst"))
	wantSpeedup("bake 60 MB of images from xz, against xz piped to zstd", got[0], got[1], 0)
	wantMemory("bake, peak memory with xz", got[0], 80)
}

func TestApply(t *testing.T) {
	dir := standardWorkload(t)
	source := artifactFile(t, dir, strings.Replace(dir, workDir, "/bench", 1))
	network := bed.NewNetwork(t, withWorkDir(t))
	server := network.Boot("server")
	server.WriteFile("/root/node.yaml", "role: server\ntoken: secret-token\n"+artifactFile(t, filepath.Join(bed.ReleasesDir(t, bed.RKE2), bed.RKE2), bed.Release(t, bed.RKE2)), 0o600)
	server.Shell("/bench/rkeboot --config /root/node.yaml")
	join := "server: https://" + server.IP + ":9345\ntoken: secret-token\n"

	var agents int
	var agent *bed.Machine
	newAgent := func(file string) {
		if agents++; agent != nil {
			agent.Shell("rm -rf /var/lib/rancher /var/lib/rkeboot")
			agent.PowerCut()
		}
		agent = network.Boot(fmt.Sprint("agent", agents), bed.File("/root/node.yaml", file, 0o600), bed.File("/root/image.yaml", source, 0o600))
		agent.Run("systemctl", "is-system-running", "--wait")
	}
	apply := func() sample {
		unix.Sync()
		return processIn(t, agent, 0, "/bench/rkeboot", "--config", "/root/node.yaml")
	}
	const untilStart = "wait: {for: none}\n"
	got := measure(t, 3, contender{"first boot of a baked agent", func() sample {
		newAgent(join + untilStart)
		agent.Shell("/bench/rkeboot bake --config /root/image.yaml")
		return apply()
	}}, contender{"apply from a directory", func() sample {
		newAgent(join + untilStart + source)
		return apply()
	}})
	wantWithin("first boot of a baked agent, to the unit's start", got[0], 200*time.Millisecond)
	judge("apply from a directory, in a container that never syncs", short(got[1].took).String(), "", true)
	wantMemory("apply, peak memory", got[1], 80)

	agent.WaitActive("rke2-agent.service")
	agent.WriteFile("/root/node.yaml", join+source, 0o600)
	apply()
	wantWithin("second run with nothing changed", measure(t, 11, contender{"second run", apply})[0], 100*time.Millisecond)
}
