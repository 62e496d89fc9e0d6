// Command standin behaves towards its host and its peers as RKE2 or K3s does, and runs no containers.
// It shares no code with rkeboot, or it would agree with rkeboot's mistakes.
// The release package tells it which version it is.
package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// retryPause is shorter than upstream's 2 to 5 s, for the tests' sake.
const retryPause = 500 * time.Millisecond

// node is one run of the program.
type node struct {
	version  wire.Version
	program  string // rke2 or k3s
	role     string // server or agent
	config   settings
	script   wire.Script
	name, ip string
	images   map[string]bool
	children children
}

func main() {
	version := must(ownVersion())
	n := &node{version: version, program: version.Program()}
	args := os.Args[1:]
	switch {
	case len(args) == 1 && (args[0] == "--version" || args[0] == "-v"):
		fmt.Printf("%s version %s (%s)\ngo version %s\n", filepath.Base(os.Args[0]), version, n.commit(), runtime.Version())
	case len(args) > 0 && (args[0] == "server" || args[0] == "agent"):
		n.role = args[0]
		n.loadSettings(args[1:])
		n.run()
	case len(args) > 1 && args[0] == "etcd-snapshot" && args[1] == "save":
		n.role = args[0]
		n.loadSettings(args[2:])
		n.saveSnapshot()
	default:
		fatalf("the stand-in knows --version, server, agent and etcd-snapshot save, not %q", args)
	}
}

func (n *node) run() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	go n.start()
	<-stop
	infof("Shutdown request received")
	n.children.stop()
}

func (n *node) start() {
	title := strings.TrimSuffix(n.program+" "+n.role, " server")
	infof("Starting %s %s (%s)", title, n.version, n.commit())
	n.script = n.nextScript()
	n.play(n.script)
	n.inspectHost()
	n.name = n.nodeName()
	n.images = n.importImages()
	if n.isRKE2() {
		n.requireRuntimeImage()
	}

	var via *supervisorClient
	if n.role == "server" {
		via = n.startServer()
	} else {
		via = n.connectAgent()
	}
	n.startAgent(via)

	// Upstream is up well before it says so; nothing may rely on the two coinciding.
	time.Sleep(300 * time.Millisecond)
	infof("%s is up and running", title)
	must(daemon.SdNotify(false, daemon.SdNotifyReady))
}

func ownVersion() (wire.Version, error) {
	file, err := os.Open("/proc/self/exe") // its file may be nameless or replaced
	if err != nil {
		return "", err
	}
	defer file.Close()
	must(file.Seek(-wire.TrailerSize, io.SeekEnd))
	trailer, err := io.ReadAll(file)
	return wire.Version(strings.TrimSpace(string(trailer))), err
}

func (n *node) isRKE2() bool { return n.program == "rke2" }

func (n *node) commit() string {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(n.version)))
	if n.isRKE2() {
		return digest[:40]
	}
	return digest[:8]
}

// data and etc return paths under the data and configuration directories.
func (n *node) data(path string) string {
	return filepath.Join(cmp.Or(n.config.get("data-dir"), "/var/lib/rancher/"+n.program), path)
}

func (n *node) etc(path string) string { return filepath.Join("/etc/rancher", n.program, path) }
