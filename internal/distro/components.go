package distro

// KubeletRemovals gives the Kubernetes minor that removed each kubelet flag or
// feature gate that old configurations often hold. The logging flags went too,
// but RKE2 takes those for itself.
var KubeletRemovals = map[string]int{
	"network-plugin":                  24,
	"cni-bin-dir":                     24,
	"cni-conf-dir":                    24,
	"dynamic-config-dir":              24,
	"image-pull-progress-deadline":    24,
	"container-runtime":               27,
	"azure-container-registry-config": 30,
	"keep-terminated-pod-volumes":     31,
	"cloud-config":                    34,
	"pod-infra-container-image":       35,

	"IPv6DualStack":                 25,
	"TTLAfterFinished":              25,
	"DynamicKubeletConfig":          26,
	"CSIMigration":                  27,
	"EphemeralContainers":           27,
	"ExpandCSIVolumes":              27,
	"LocalStorageCapacityIsolation": 27,
	"DevicePlugins":                 28,
	"KubeletCredentialProviders":    29,
	"MixedProtocolLBService":        28,
	"PodSecurity":                   28,
	"SeccompDefault":                29,
	"TopologyManager":               29,
}

// Packaged names the manifests that a server writes at every start, over any
// file of the same name.
func (d *Distro) Packaged() []string { return packaged[d] }

var packaged = map[*Distro][]string{
	RKE2: {
		"rke2-calico", "rke2-calico-crd", "rke2-canal", "rke2-cilium", "rke2-coredns", "rke2-flannel",
		"rke2-ingress-nginx", "rke2-metrics-server", "rke2-multus", "rke2-ovirt-csi-driver", "rke2-runtimeclasses",
		"rke2-security-responder", "rke2-snapshot-controller", "rke2-snapshot-controller-crd",
		"rke2-snapshot-validation-webhook", "rke2-traefik", "rke2-traefik-crd",
		"harvester-cloud-provider", "harvester-csi-driver", "rancher-vsphere-cpi", "rancher-vsphere-csi",
	},
	K3s: {"ccm", "coredns", "local-storage", "rolebindings", "runtimes", "traefik"},
}
