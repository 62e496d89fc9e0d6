package distro

import (
	"path"
	"slices"
	"strings"
)

// PrimeRegistry is system-default-registry under RKE2's `prime`.
const PrimeRegistry = "registry.rancher.com"

// essentialImage is an image that a node runs unless its settings say otherwise.
// A release's lists also hold many that only some option brings into use.
type essentialImage struct {
	name       string   // the repository's last element
	everyNode  bool     // agents need it too
	components []string // names under `disable` that do without it
	unless     []string // keys that replace it or turn it off
}

var essentialImages = map[*Distro][]essentialImage{
	RKE2: {
		{name: "rke2-runtime", everyNode: true, unless: []string{"runtime-image"}},
		{name: "mirrored-pause", everyNode: true, unless: []string{"pause-image"}},
		{name: "hardened-kubernetes", everyNode: true, unless: []string{"kube-apiserver-image", "kube-proxy-image"}},
		{name: "hardened-etcd", unless: []string{"etcd-image", "disable-etcd", "datastore-endpoint"}},
		{name: "rke2-cloud-provider", unless: []string{"cloud-controller-manager-image", "disable-cloud-controller", "cloud-provider-name"}},
		{name: "klipper-helm", unless: []string{"helm-job-image"}},
		{name: "hardened-coredns", components: []string{"rke2-coredns"}},
		{name: "hardened-k8s-metrics-server", components: []string{"rke2-metrics-server"}},
		{name: "hardened-calico", components: []string{"rke2-canal"}},
		{name: "hardened-flannel", components: []string{"rke2-canal", "rke2-flannel"}},
		{name: "mirrored-cilium-cilium", components: []string{"rke2-cilium"}},
		{name: "mirrored-cilium-operator-generic", components: []string{"rke2-cilium"}},
		{name: "mirrored-calico-node", components: []string{"rke2-calico"}},
		{name: "mirrored-calico-operator", components: []string{"rke2-calico"}},
		{name: "hardened-multus-cni", components: []string{"rke2-multus"}},
		{name: "nginx-ingress-controller", components: []string{"rke2-ingress-nginx"}, unless: []string{"ingress-controller"}},
		{name: "hardened-traefik", components: []string{"rke2-traefik"}, unless: []string{"ingress-controller"}},
	},
	K3s: {
		{name: "mirrored-pause", everyNode: true, unless: []string{"pause-image"}},
		{name: "mirrored-coredns-coredns", components: []string{"coredns"}},
		{name: "mirrored-metrics-server", components: []string{"metrics-server"}},
		{name: "local-path-provisioner", components: []string{"local-storage"}},
		{name: "mirrored-library-traefik", components: []string{"traefik"}},
		{name: "klipper-helm", components: []string{"traefik"}, unless: []string{"helm-job-image", "disable-helm-controller"}},
		{name: "klipper-lb", components: []string{"traefik", "servicelb"}},
	},
}

// NeedsImage reports whether a node is sure to pull one of its image sets'
// images. The function list returns the values of one of upstream's keys.
func (d *Distro) NeedsImage(reference string, role Role, list func(key string) []string) bool {
	name, _, _ := strings.Cut(path.Base(reference), ":")
	isSet := func(key string) bool { return len(list(key)) > 0 && list(key)[0] != "false" }
	isDisabled := func(component string) bool { return slices.Contains(list("disable"), component) }
	return slices.ContainsFunc(essentialImages[d], func(image essentialImage) bool {
		return image.name == name && (image.everyNode || role == Server) &&
			!slices.ContainsFunc(image.unless, isSet) && !slices.ContainsFunc(image.components, isDisabled)
	})
}
