//go:build linux

// Command demo boots throwaway machines from cloud-init user-data: a server, an agent
// that joins it, and two agents that fail. Run it with `make demo`.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

func main() {
	d := &demo{}
	d.run()
	d.cleanUp()
	fmt.Println("The machines are gone.")
}

// demo stands in for the test that the bed expects.
type demo struct{ cleanups []func() }

func (d *demo) run() {
	fmt.Println("The machines are containers with real systemd and cloud-init, on a network with no route out.")
	fmt.Println("rkeboot will rightly warn that they have no time server, and an overlay for a disk.")
	if os.Getenv(bed.RealReleases) == "" {
		fmt.Println("Their RKE2 is the test bed's stand-in; docs/testing.md tells how to use a real release.")
	}
	network := bed.NewNetwork(d)
	common := "artifact:\n  source: " + bed.Release(d, bed.RKE2) + "\nwait:\n  for: ready\n"

	heading("1. A server boots")
	server := d.boot(network, "server", "role: server\ntoken: for-servers-only\nagent-token: open-sesame\n"+common, true)
	joining := "server: https://" + server.IP + ":9345\n"

	heading("2. An agent joins it")
	d.boot(network, "agent", joining+"token: open-sesame\nnode-label: [tier=gpu]\n"+common, true)
	d.showNodes(server)

	heading("3. An agent with a mistyped token says so, and changes nothing")
	d.boot(network, "stray", joining+"token: open-seasame\n"+common, false)

	if os.Getenv(bed.RealReleases) == "" {
		heading("4. An agent whose RKE2 is made to crash reports it, with the journal")
		crash := wire.Script{Journal: []string{"panic: runtime error: index out of range [3] with length 3"}, Then: wire.Crash}
		d.boot(network, "sick", joining+"token: open-sesame\n"+common, false, bed.Scripted(crash))
	}
}

// boot shows a machine's user-data, and what came of it.
func (d *demo) boot(network *bed.Network, name, file string, wantSuccess bool, options ...bed.Option) *bed.Machine {
	userData := "#cloud-config\nwrite_files:\n- path: /etc/rkeboot/config.yaml\n  permissions: '0600'\n  content: |\n" +
		indent(file) + "runcmd:\n- [rkeboot]\n"
	show("user-data", userData)
	start := time.Now()
	m := network.Boot(name, append(options, bed.UserData(userData))...)
	status := m.WaitCloudInit()
	show(fmt.Sprintf("/var/log/cloud-init-output.log, %.1f s after power-on", time.Since(start).Seconds()),
		m.Shell("grep -vE '^(ci-info:|Cloud-init v)|\\[WARNING\\]: .*scripts-user' /var/log/cloud-init-output.log"))
	verdict, _, _ := strings.Cut(strings.TrimLeft(status.Stdout, ".\n"), "\n")
	show("cloud-init", verdict)
	if (status.Exit == 0) != wantSuccess {
		d.Fatalf("%s did not do what the demo expects: %s", name, status)
	}
	return m
}

func (d *demo) showNodes(server *bed.Machine) {
	nodes, err := kubernetes.NewForConfigOrDie(server.AdminConfig()).CoreV1().Nodes().List(context.Background(), metav1.ListOptions{})
	if err != nil {
		d.Fatalf("list the Nodes: %v", err)
	}
	var table strings.Builder
	for _, node := range nodes.Items {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				fmt.Fprintf(&table, "%-8s Ready=%s  %s\n", node.Name, condition.Status, node.Status.NodeInfo.KubeletVersion)
			}
		}
	}
	show("Nodes, as the server's API lists them", table.String())
}

func heading(text string) { fmt.Printf("\n%s\n%s\n", text, strings.Repeat("=", len(text))) }

func show(title, text string) { fmt.Printf("%s:\n%s\n", title, indent(text)) }

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n    ") + "\n"
}

func (d *demo) cleanUp() {
	cleanups := d.cleanups
	d.cleanups = nil // one that fails comes back here
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

func (*demo) Helper()      {}
func (*demo) Failed() bool { return false }

func (d *demo) Cleanup(cleanup func()) { d.cleanups = append(d.cleanups, cleanup) }

func (*demo) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (d *demo) Fatalf(format string, args ...any) {
	d.Logf(format, args...)
	d.cleanUp()
	os.Exit(1)
}
