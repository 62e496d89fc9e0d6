//go:build bench && linux

package bench

import (
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

func TestMirror(t *testing.T) {
	dir := standardWorkload(t)
	file, registry := saved(t, artifactFile(t, dir, dir)), loopbackRegistry(t)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	mirror := func() sample {
		return process(t, rkeboot(t), "mirror", "--config", file, "--to", "http://"+registry+"/rke2")
	}
	// One run each: only the first finds the registry empty.
	first, again := mirror(), mirror()
	wantMemory("mirror of an 800 MB layer, memory", first, 256)
	judge("mirror to an empty registry, then again", fmt.Sprintf("%s, %s", short(first.took), short(again.took)), "", true)
}

func loopbackRegistry(t *testing.T) (address string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address = free.Addr().String()
	must(t, free.Close())
	config := fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}", t.TempDir(), address)
	registry := exec.CommandContext(t.Context(), bed.Tool(t, "docker-registry"), "serve", saved(t, config))
	must(t, registry.Start())
	t.Cleanup(func() { _ = registry.Wait() })
	bed.Eventually(t, "the registry to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}
