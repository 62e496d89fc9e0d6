// Package wire is what the stand-in, its packer and the test bed agree on.
package wire

import (
	"fmt"
	"strings"
	"time"
)

// Paths inside a machine.
const (
	// ScriptFile holds a JSON list of Scripts.
	ScriptFile = "/etc/standin/script.json"
	// StartsFile grows by one byte with each start that a Script matches.
	StartsFile = "/var/lib/standin/starts"
	// KubernetesDir holds the real control plane. Where it exists, a server runs it.
	KubernetesDir = "/usr/lib/standin"
)

// TrailerSize is the length of the space-padded version that ends a packed program.
const TrailerSize = 64

// Outcome is what the stand-in does after it has logged a Script's lines.
type Outcome string

// The outcomes of a Script.
const (
	CarryOn        Outcome = ""
	Crash          Outcome = "crash"           // exit 1
	Quit           Outcome = "quit"            // exit 0, as newer releases do after most errors
	Hang           Outcome = "hang"            // repeat the lines and never report ready
	NodeNotReady   Outcome = "node-not-ready"  // the unit comes up, its Node does not
	RefuseSnapshot Outcome = "refuse-snapshot" // come up, but fail etcd-snapshot
)

// Script makes the stand-in misbehave when it starts. The first one that matches counts.
type Script struct {
	Version string // only this release; empty for any
	Starts  int    // only the first so many starts; 0 for all

	Delay         time.Duration // before the lines
	Journal       []string      // logged as they are; see Line
	KubeletLog    []string
	ContainerdLog []string
	Then          Outcome
}

// Line formats a message as upstream's logger does.
func Line(level, message string) string {
	return fmt.Sprintf("time=%q level=%s msg=%q", time.Now().UTC().Format(time.RFC3339), level, message)
}

// Version is a release's name, such as v1.34.3+rke2r1.
type Version string

// Program returns "rke2" or "k3s".
func (v Version) Program() string {
	if strings.Contains(string(v), "+k3s") {
		return "k3s"
	}
	return "rke2"
}

// Tag returns the version as an image tag.
func (v Version) Tag() string { return strings.ReplaceAll(string(v), "+", "-") }

// Kubernetes returns the version without the distribution's suffix.
func (v Version) Kubernetes() string {
	kubernetes, _, _ := strings.Cut(string(v), "+")
	return kubernetes
}

// RuntimeImage names the image without which this release cannot start.
func (v Version) RuntimeImage() string {
	if v.Program() == "k3s" {
		// No image of K3s carries its version, so one of them changes with it.
		return "rancher/mirrored-coredns-coredns:" + strings.TrimPrefix(v.Kubernetes(), "v")
	}
	return "rancher/rke2-runtime:" + v.Tag()
}

// SetImages lists the images of each optional RKE2 image set.
var SetImages = map[string][]string{
	"canal":         {"rancher/hardened-calico:v3.30.2-build20250731", "rancher/hardened-flannel:v0.27.2-build20250723"},
	"cilium":        {"rancher/mirrored-cilium-cilium:v1.18.0", "rancher/mirrored-cilium-operator-generic:v1.18.0"},
	"calico":        {"rancher/mirrored-calico-node:v3.30.2", "rancher/mirrored-calico-operator:v1.38.3"},
	"flannel":       {"rancher/hardened-flannel:v0.27.2-build20250723", "rancher/hardened-cni-plugins:v1.7.1-build20250611"},
	"multus":        {"rancher/hardened-multus-cni:v4.2.2-build20250722"},
	"ingress-nginx": {"rancher/nginx-ingress-controller:v1.12.4-hardened7"},
	"harvester":     {"rancher/harvester-cloud-provider:v0.2.4", "rancher/harvester-csi-driver:v0.2.3"},
	"vsphere":       {"rancher/mirrored-cloud-provider-vsphere:v1.33.0"},
}
