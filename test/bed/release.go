//go:build linux

package bed

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/rkeboot/rkeboot/test/standin/release"
)

// Versions for tests. Each is one that upstream has released, and that runs on cgroup v1.
const (
	RKE2          = "v1.33.4+rke2r1"
	RKE2NextPatch = "v1.33.5+rke2r1"
	RKE2NextMinor = "v1.34.3+rke2r1"
	K3s           = "v1.33.4+k3s1"
	K3sNextPatch  = "v1.33.5+k3s1"
	K3sNextMinor  = "v1.34.3+k3s1"
)

// releasesPath is where every machine sees ReleasesDir, read-only.
const releasesPath = "/releases"

// RealReleases is the variable that names a directory of upstream's releases, as VERSION/ASSET, to use in place of the stand-in's.
const RealReleases = "RKEBOOT_TEST_RELEASES"

var packing sync.Mutex

// Release returns the directory in which every machine finds this version's assets.
func Release(t T, version string) string {
	t.Helper()
	ReleasesDir(t, version)
	return releasesPath + "/" + version
}

// ReleasesDir returns the directory on the host that holds the versions as VERSION/ASSET,
// which is also a mirror's layout. Tests share it and must not change it.
func ReleasesDir(t T, versions ...string) string {
	t.Helper()
	if dir := os.Getenv(RealReleases); dir != "" {
		for _, version := range versions {
			_, err := os.Stat(filepath.Join(dir, version))
			check(t, err)
		}
		return dir
	}
	own, err := scratch()
	check(t, err)
	dir := filepath.Join(own, "releases")
	check(t, os.MkdirAll(dir, 0o755))

	packing.Lock()
	defer packing.Unlock()
	for _, version := range versions {
		if _, err := os.Stat(filepath.Join(dir, version)); err != nil {
			check(t, release.Pack(filepath.Join(dir, version), release.Spec{Version: version}))
		}
	}
	return dir
}
