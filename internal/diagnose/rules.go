package diagnose

import (
	"slices"
	"strings"
	"time"
)

// Weight is what a known line means for a start.
type Weight int

// The weights, lightest first.
const (
	// Ignored lines say nothing about this node, though they may hold a fault's words.
	Ignored Weight = iota
	// Notices are passed on as warnings, and stop nothing.
	Notice
	// Progress lines are those of a healthy start. At the deadline the last one says where it stuck.
	Progress
	// Transient faults may pass, even when they are fatal. They are the cause at the deadline.
	Transient
	// Brief faults are transient for [BriefFor], and then permanent.
	Brief
	// Permanent faults end the wait at once, at any log level.
	Permanent
)

// BriefFor is how long a [Brief] fault may go on.
const BriefFor = 90 * time.Second

// Rule recognises one kind of line. In Cause and Fix, PROGRAM stands for rke2
// or k3s, SERVER for the join address and DATADIR for the data directory.
type Rule struct {
	Weight Weight
	// Any lists phrases of which the line holds one. A * stands for any text.
	Any        []string
	Cause, Fix string
	// Own limits the rule to upstream's own lines and to fatal ones, where a
	// workload or another node can draw the same words from a component.
	Own bool
}

const (
	tokenFix  = "copy the token from `rkeboot join-config` on a server"
	afreshFix = "to start afresh and lose its data, run `rkeboot uninstall`"
)

// Rules is all that rkeboot knows about logs. The first rule that matches counts.
var Rules = []Rule{
	{Weight: Ignored, Any: []string{
		"Sending HTTP", "Failed to authenticate request from", "remote error: tls: bad certificate",
		"Failed to get unit file state for nm-cloud-setup", "not running in CIS mode", "has been deprecated",
		"is not trusted by the host CA bundle", "invalid capacity 0 on image filesystem", "Found left-over process",
		"Unable to reconcile with remote datastore", "Skipping cluster configuration validation",
	}},
	{Weight: Notice, Any: []string{"Failed to process config", "Failed to decode manifest"},
		Cause: "a manifest is not applied", Fix: "mend it in DATADIR/server/manifests"},

	// Joining.
	{Weight: Permanent, Any: []string{"failed to get CA certs*Unauthorized"},
		Cause: "SERVER is a Kubernetes API, not a supervisor", Fix: "RKE2 nodes join on port 9345"},
	{Weight: Permanent, Any: []string{"token CA hash does not match"},
		Cause: "the token's CA hash does not match the CA of SERVER", Fix: tokenFix},
	{Weight: Permanent, Any: []string{"server-bootstrap: 401 Unauthorized", "server-bootstrap: 400 Bad Request", "failed to bootstrap cluster data*etcd disabled"}, Own: true,
		Cause: "SERVER rejects the token, or has no etcd to join", Fix: "use the server token, and give a first K3s server `cluster-init: true`"},
	{Weight: Permanent, Own: true, Any: []string{
		"failed to retrieve configuration from server*not authorized", "/v1-*/config: 401 Unauthorized", "failed to bootstrap cluster data*not authorized",
	}, Cause: "SERVER rejects the token", Fix: tokenFix},
	{Weight: Permanent, Any: []string{"failed to normalize*token", "invalid token CA hash length", "invalid token format"},
		Cause: "the token is malformed", Fix: tokenFix},
	{Weight: Permanent, Any: []string{"Node password rejected", "duplicate node name found"},
		Cause: "the cluster has another node of this name", Fix: "set a node-name of its own, or if this host replaces that node, run `kubectl delete node NAME`"},
	{Weight: Brief, Any: []string{"certificate has expired or is not yet valid"}, Own: true,
		Cause: "a certificate is not valid by this host's clock", Fix: "have every node take its time from NTP"},
	{Weight: Permanent, Any: []string{"CA cert validation failed*x509:", "failed to bootstrap cluster data*x509: certificate is valid for"}, Own: true,
		Cause: "the certificate of SERVER does not verify", Fix: "have the balancer pass TCP through, and add its address to tls-san on every server"},
	{Weight: Permanent, Any: []string{"failed to do connect handshake", "could not connect: Forbidden"}, Own: true,
		Cause: "cluster traffic goes to a proxy, which refuses it", Fix: "add the nodes' networks to proxy.no-proxy"},
	{Weight: Permanent, Any: []string{"critical configuration value mismatch"},
		Cause: "a setting differs from the cluster's", Fix: "start from `rkeboot join-config --role server` on a server"},
	{Weight: Transient, Any: []string{"too many learner members in cluster", "etcdserver: unhealthy cluster"},
		Cause: "etcd admits no new member", Fix: "servers join one at a time; delete the Node of any server that is gone"},
	{Weight: Brief, Any: []string{"etcd cluster join failed*context deadline exceeded", "Retrying etcd cluster join*timed out"},
		Cause: "the cluster's etcd does not answer", Fix: "open TCP 2379 and 2380 between the servers, in the firewall or security group"},
	{Weight: Transient, Any: []string{"failed to get CA certs", "CA cert validation failed", "Failed to validate connection to cluster"},
		Cause: "SERVER does not answer", Fix: "check that the server is up, and that the firewall or security group admits its port"},

	// Configuration.
	{Weight: Permanent, Any: []string{"could not find expected ':'", "mapping values are not allowed in this context", "did not find expected key"}, Own: true,
		Cause: "PROGRAM cannot read one of its YAML files", Fix: "mend config.yaml.d or registries.yaml in /etc/rancher/PROGRAM"},
	{Weight: Permanent, Any: []string{"flag provided but not defined"}, Own: true,
		Cause: "this release does not know a setting", Fix: "remove it from extra-config or config.yaml.d"},
	{Weight: Notice, Any: []string{"found in config.yaml, skipping"},
		Cause: "this release ignores a setting", Fix: "remove it from extra-config or config.yaml.d"},
	{Weight: Permanent, Any: []string{"unknown 'kubernetes.io' or 'k8s.io' labels"},
		Cause: "the kubelet may not set one of its labels", Fix: "set that label with kubectl, not with node-label"},
	{Weight: Permanent, Any: []string{"unrecognized feature gate", "unknown flag: --", "failed to parse kubelet flag"}, Own: true,
		Cause: "a component rejects one of its arguments", Fix: "remove it from kubelet-arg or the other *-arg key that holds it"},
	{Weight: Permanent, Any: []string{"unknown user etcd", "unknown group etcd", "invalid kernel parameter value", "invalid kernel flag"},
		Cause: "the host is not prepared for its profile", Fix: "leave prepare-host on, or add the etcd user and the sysctls yourself"},
	{Weight: Permanent, Any: []string{"not a member of the etcd cluster"},
		Cause: "this server's name or address is not the one that etcd knows", Fix: "give it its old address back, or delete its Node, run `rkeboot uninstall` and join it again"},
	{Weight: Brief, Any: []string{"no such network interface"}, Own: true,
		Cause: "a network interface is missing", Fix: "correct flannel-iface"},
	{Weight: Transient, Any: []string{"CIDRNotAvailable"},
		Cause: "the pod range has no room for another node", Fix: "remove a node; cluster-cidr cannot grow"},

	// Artifacts.
	{Weight: Permanent, Any: []string{"exec format error"}, Own: true,
		Cause: "a program was built for another CPU", Fix: "use the release files of this host's architecture"},
	{Weight: Brief, Any: []string{"failed to get runtime image"}, Own: true,
		Cause: "no archive holds this release's runtime image, and the pull fails", Fix: "add this version's image archive to artifact.source, or mend the way to the registry"},
	{Weight: Transient, Any: []string{"ImagePullBackOff", "ErrImagePull", "failed to get sandbox image", "failed to pull and unpack image"},
		Cause: "an image cannot be pulled", Fix: "add its set to artifact.images, or mend the way to the registry"},

	// The host.
	{Weight: Brief, Any: []string{"no default routes found"},
		Cause: "the host has no default route", Fix: "add one; it need not lead anywhere"},
	{Weight: Permanent, Any: []string{"failed to find memory cgroup", "failed to find cpu*cgroup (v2)", "not run on a host using cgroup v1"},
		Cause: "the host's cgroups do not suit the kubelet", Fix: "boot with systemd.unified_cgroup_hierarchy=1 cgroup_enable=memory"},
	{Weight: Permanent, Any: []string{"bind: address already in use"}, Own: true,
		Cause: "another program holds a port", Fix: "find it with `ss -ltnp` and stop it"},
	{Weight: Permanent, Any: []string{"no space left on device"}, Own: true,
		Cause: "the disk is full", Fix: "make room under DATADIR"},
	{Weight: Transient, Any: []string{"slow fdatasync", "leaderelection lost"},
		Cause: "the disk is too slow for etcd", Fix: "put DATADIR on an SSD"},
	{Weight: Permanent, Own: true, Any: []string{
		"exec*failed: permission denied", "fork/exec*permission denied", "containerd: operation not permitted", "Failed at step EXEC",
	}, Cause: "the host does not let PROGRAM run its programs", Fix: "mount DATADIR without noexec, and allow it in fapolicyd"},
	{Weight: Transient, Any: []string{"selinux policy may need to be applied"},
		Cause: "PROGRAM runs without its SELinux policy", Fix: "install the PROGRAM-selinux package"},
	{Weight: Permanent, Any: []string{"flannel exited*operation not supported", "snapshotter cannot be enabled"},
		Cause: "the kernel lacks a feature", Fix: "install the kernel's extra modules, or choose another flannel-backend or snapshotter"},
	{Weight: Transient, Any: []string{"no nameservers found"},
		Cause: "the host has no name server", Fix: "name one in /etc/resolv.conf, or set resolv-conf"},

	// What an earlier run left.
	{Weight: Permanent, Any: []string{"encrypted with different token"},
		Cause: "DATADIR belongs to a cluster with another token", Fix: "use that cluster's token; " + afreshFix},
	{Weight: Permanent, Any: []string{"newer than datastore"},
		Cause: "certificates in DATADIR are newer than the cluster's", Fix: "move the files that the log names out of the way"},

	// Symptoms, whose cause a line above may have named.
	{Weight: Brief, Any: []string{"Kubelet exited"},
		Cause: "the kubelet keeps exiting", Fix: "see DATADIR/agent/logs/kubelet.log"},

	{Weight: Transient, Any: []string{"failed to wait for API server to become ready", "failed to update manifests"},
		Cause: "the control plane did not come up in time", Fix: "see its log in the journal or under /var/log/pods"},

	// A healthy start.
	{Weight: Progress, Any: []string{"Waiting for containerd startup", "Waiting for cri connection"},
		Cause: "containerd has not come up", Fix: "see its log, and any template in DATADIR/agent/etc/containerd"},
	{Weight: Progress, Any: []string{"cni plugin not initialized"},
		Cause: "the network plugin has not started", Fix: "see its pods in kube-system"},
	{Weight: Progress, Any: []string{"not found in tarball", "no local image available", "Failed to load runtime image", "Error encountered while importing*runtime-image.txt", "Pulling runtime image"},
		Cause: "the runtime image has not arrived", Fix: "add this version's image archive to artifact.source, or mend the way to the registry"},
	{Weight: Progress, Any: []string{"nodes is forbidden"},
		Cause: "the API server does not admit this node", Fix: "pin a version within one minor of the servers', and not above it"},
	{Weight: Progress, Any: []string{"Failed to test data store connection", "2379: connect: connection refused", "Waiting for etcd server"},
		Cause: "etcd has not come up", Fix: "see its log in the journal or under /var/log/pods"},
	{Weight: Progress, Any: []string{
		"server is not ready:", "Waiting to retrieve agent configuration", "Waiting for API server", "runtime core not ready",
		"Pod for kube-apiserver not synced", "GET /readyz failed", "503 Service Unavailable", "apiserver not ready",
	}, Cause: "the control plane has not come up", Fix: "run `rkeboot status` on the servers"},
}

// ruleFor returns the first rule that knows a line, or nil.
func ruleFor(l line) *Rule {
	for i := range Rules {
		rule := &Rules[i]
		if (!rule.Own || l.fatal || !l.component) && slices.ContainsFunc(rule.Any, l.holds) {
			return rule
		}
	}
	return nil
}

func (l line) holds(phrase string) bool {
	rest := l.message
	for part := range strings.SplitSeq(phrase, "*") {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			return false
		}
	}
	return true
}
