package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// kubelet speaks for the node with the node's own credential.
type kubelet struct {
	*node
	api      *api
	notReady string // why pods get no network; empty if they do
}

// start returns once the Node exists. Its first report at this version comes later.
func (k *kubelet) start() {
	k.kubeletLog("I", `"Kubelet version" kubeletVersion=%q`, k.version)
	if err := k.validate(); err != nil {
		k.die(err)
	}
	port, err := net.Listen("tcp", ":10250")
	if err != nil {
		k.die(fmt.Errorf("failed to listen and serve: %w", err))
	}
	occupy(port)
	k.kubeletLog("E", `"Image garbage collection failed once" err="invalid capacity 0 on image filesystem"`)

	retry("info", "Waiting for the node to register: %v", func() error {
		return k.api.ensure(nodesPath, object{
			"metadata": object{"name": k.name, "labels": k.labels()},
			"spec":     object{"taints": k.taints()},
			"status":   k.status("container runtime status check may not have completed yet"),
		})
	})
	go k.report()
}

// die is the end of K3s, while RKE2 starts its kubelet again and again.
func (k *kubelet) die(cause error) {
	stuck(func() {
		k.kubeletLog("E", `"command failed" err=%q`, cause)
		if !k.isRKE2() {
			fatalf("kubelet exited: %v", cause)
		}
		errorf("Kubelet exited: exit status 1")
	})
}

var (
	reservedLabel = regexp.MustCompile(`^([^/]*\.)?(kubernetes|k8s)\.io/`)
	kubeletLabel  = regexp.MustCompile(`^(([^/]*\.)?(kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/(hostname|os|arch)|` +
		`beta\.kubernetes\.io/(os|arch|instance-type)|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region))$`)
	// removedGate names some of the feature gates that Kubernetes no longer has.
	removedGate = regexp.MustCompile(`\b(DevicePlugins|DynamicKubeletConfig|EphemeralContainers|IPv6DualStack|PodSecurity|TTLAfterFinished)\b`)
)

func (k *kubelet) validate() error {
	for key := range k.labels() {
		if reservedLabel.MatchString(key) && !kubeletLabel.MatchString(key) {
			return fmt.Errorf("failed to validate kubelet flags: unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: [%s]", key)
		}
	}
	args := strings.Join(k.config["kubelet-arg"], " ")
	if gate := removedGate.FindString(args); gate != "" {
		return fmt.Errorf("failed to set feature gates from initial flags-based config: unrecognized feature gate: %s", gate)
	}
	if k.version.Kubernetes() >= "v1.35" && !exists("/sys/fs/cgroup/cgroup.controllers") && !strings.Contains(args, "fail-cgroupv1=false") {
		return fmt.Errorf("failed to validate kubelet configuration, error: %s", "kubelet is configured to not run on a host using cgroup v1")
	}
	return nil
}

func (n *node) labels() map[string]string {
	labels := map[string]string{
		"kubernetes.io/hostname": n.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": runtime.GOARCH,
		"node.kubernetes.io/instance-type": n.program,
	}
	for _, label := range n.config.list("node-label") {
		key, value, _ := strings.Cut(label, "=")
		labels[key] = value
	}
	return labels
}

func (k *kubelet) taints() (taints []object) {
	for _, taint := range k.config.list("node-taint") {
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, object{"key": key, "value": value, "effect": effect})
	}
	if k.config.get("cloud-provider-name") == "external" {
		taints = append(taints, object{"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"})
	}
	return taints
}

// networkFault says why the CNI does not come up, if it does not.
func (n *node) networkFault(cni []string) string {
	const fault = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady " +
		"message:Network plugin returns error: cni plugin not initialized"
	if n.script.Then == wire.NodeNotReady || slices.Contains(cni, "none") || n.config.get("flannel-backend") == "none" {
		return fault
	}
	if !n.isRKE2() {
		return ""
	}
	for _, plugin := range cni {
		for _, image := range wire.SetImages[plugin] {
			if n.obtain(image) != nil {
				n.kubeletLog("E", `"Error syncing pod, skipping" err="failed to \"StartContainer\" for \"%s\" with ImagePullBackOff: `+
					`\"Back-off pulling image \\\"%s\\\"\"" pod="kube-system/%[1]s"`, plugin, image)
				return fault
			}
		}
	}
	return ""
}

// report posts the status once the unit has said that it is ready, and then every ten seconds.
func (k *kubelet) report() {
	time.Sleep(2 * retryPause)
	if hasRealControlPlane() {
		go k.renewLease()
		go k.runPods()
	}
	for {
		pause := 10 * time.Second
		if err := k.api.do(http.MethodPatch, nodesPath+"/"+k.name+"/status", object{"status": k.status(k.notReady)}, nil); err != nil {
			k.kubeletLog("E", `"Error updating node status, will retry" err=%q`, err)
			pause = retryPause
		}
		time.Sleep(pause)
	}
}

var started = now()

func (k *kubelet) status(notReady string) object {
	ready := object{"status": "True", "reason": "KubeletReady", "message": "kubelet is posting ready status"}
	if notReady != "" {
		ready = object{"status": "False", "reason": "KubeletNotReady", "message": notReady}
	}
	merge(ready, object{"type": "Ready", "lastHeartbeatTime": now(), "lastTransitionTime": started})
	capacity := object{"cpu": fmt.Sprint(runtime.NumCPU()), "memory": "8Gi", "pods": "110"}
	return object{
		"conditions": []object{ready},
		"addresses":  []object{{"type": "InternalIP", "address": k.ip}, {"type": "Hostname", "address": must(os.Hostname())}},
		"capacity":   capacity, "allocatable": capacity,
		"nodeInfo": object{
			"kubeletVersion": k.version, "operatingSystem": "linux", "architecture": runtime.GOARCH,
			"machineID": text("/etc/machine-id"), "bootID": text("/proc/sys/kernel/random/boot_id"),
		},
	}
}
