package diagnose

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/test/unit"
)

func agentDiagnosis(stderr io.Writer) *Diagnosis {
	layout := distro.Layout{Distro: distro.RKE2, Role: distro.Agent, DataDir: "/data"}
	return New(report.NewOutput(io.Discard, stderr), layout, "https://10.0.0.1:9345")
}

func own(level, message string) string {
	return fmt.Sprintf(`time="2026-08-01T10:00:00Z" level=%s msg=%q`, level, message)
}

func klog(level, message string) string {
	return level + "0801 10:00:00.000001    1234 file.go:12] " + message
}

// permanent maps a line to a part of its cause.
var permanent = map[string]string{
	own("error", "failed to get CA certs: Unauthorized"):                                                                                      "is a Kubernetes API",
	own("error", "failed to get CA certs: https://127.0.0.1:6444/cacerts: 401 Unauthorized"):                                                  "10.0.0.1:9345 is a Kubernetes API",
	own("info", "Waiting to retrieve agent configuration; server is not ready: failed to retrieve configuration from server: not authorized"): "10.0.0.1:9345 rejects the token",
	own("info", "server is not ready: https://127.0.0.1:6444/v1-rke2/config: 401 Unauthorized"):                                               "https://10.0.0.1:9345/v1-rke2/config",
	own("fatal", "preparing server: https://10.0.0.1:6443/v1-k3s/server-bootstrap: 401 Unauthorized"):                                         "no etcd to join",
	own("error", "Failed to validate connection to cluster: token CA hash does not match the Cluster CA certificate hash: a != b"):            "CA hash",
	own("fatal", "failed to normalize server token; must be in format K10<CA-HASH>"):                                                          "malformed",
	own("error", "invalid token CA hash length"):                                                                                              "malformed",
	own("info", "server is not ready: Node password rejected, duplicate hostname"):                                                            "another node of this name",
	own("fatal", "CA cert validation failed: Get \"https://lb/cacerts\": x509: certificate is valid for 10.0.0.1, not lb"):                    "tls-san",
	own("error", "failed to do connect handshake, response: 403"):                                                                             "no-proxy",
	own("fatal", "critical configuration value mismatch between servers"):                                                                     "differs",
	own("fatal", "yaml: line 3: could not find expected ':'"):                                                                                 "YAML",
	"Incorrect Usage: flag provided but not defined: -cluster-init":                                                                           "does not know a setting",
	klog("E", `"command failed" err="unknown 'kubernetes.io' or 'k8s.io' labels specified"`):                                                  "labels",
	"Error: unrecognized feature gate: TTLAfterFinished":                                                                                      "arguments",
	own("fatal", "missing required: user: unknown user etcd"):                                                                                 "profile",
	own("info", "Failed to test data store connection: this server is a not a member of the etcd cluster"):                                    "etcd knows",
	own("fatal", "fork/exec /data/bin/containerd: exec format error"):                                                                         "another CPU",
	own("fatal", "failed to find memory cgroup (v2)"):                                                                                         "cgroups",
	klog("E", `"command failed" err="kubelet is configured to not run on a host using cgroup v1"`):                                            "cgroups",
	own("fatal", "listen tcp 127.0.0.1:6444: bind: address already in use"):                                                                   "holds a port",
	own("fatal", "exec /data/bin/k3s-server failed: permission denied"):                                                                       "mount /data without noexec",
	own("fatal", "flannel exited: operation not supported"):                                                                                   "kernel lacks",
	own("fatal", "bootstrap data already found and encrypted with different token"):                                                           "another token",
	own("fatal", "/data/server/cred/passwd newer than datastore and could cause a cluster outage"):                                            "newer",
}

// harmless lines are those of a healthy start, and faults that belong to workloads or other nodes.
var harmless = []string{
	"Failed to get unit file state for nm-cloud-setup.service: No such file or directory",
	own("warning", "not running in CIS mode"),
	"Flag --containerd has been deprecated, This is a cadvisor flag",
	own("warning", "Cluster CA certificate is not trusted by the host CA bundle, but the token does not include a CA hash"),
	own("info", "server is not ready: https://127.0.0.1:9345/v1-rke2/readyz: 500 Internal Server Error"),
	own("info", "server is not ready: https://127.0.0.1:6444/v1-rke2/serving-kubelet.crt: 503 Service Unavailable"),
	own("info", "Waiting for API server to become available"),
	own("info", "Waiting for etcd server to become available"),
	own("error", "Sending HTTP 503 response to 10.0.0.2:4000: runtime core not ready"),
	own("info", "Failed to test data store connection: context deadline exceeded"),
	`{"level":"warn","msg":"retrying of unary invoker failed","error":"dial tcp 127.0.0.1:2379: connect: connection refused"}`,
	own("info", "Pod for kube-apiserver not synced (pod sandbox not found), retrying"),
	own("info", "Polling for API server readiness: GET /readyz failed: unknown"),
	own("info", "Waiting for cri connection: rpc error: code = Unavailable"),
	own("info", "Waiting for containerd startup: rpc error: code = Unavailable"),
	own("info", "Failed to find rancher/rke2-runtime in /data/agent/images/a.tar: tag not found in tarball"),
	own("warning", "Failed to load runtime image rancher/rke2-runtime from tarball: no local image available for rancher/rke2-runtime: not found in any file"),
	own("error", "Error encountered while importing /data/agent/images/runtime-image.txt: failed to pull images"),
	own("info", "http: TLS handshake error from 10.0.0.2:4000: remote error: tls: bad certificate"),
	klog("E", `"Image garbage collection failed once" err="invalid capacity 0 on image filesystem"`),
	klog("E", `"Container runtime network not ready" networkReady="cni plugin not initialized"`),
	"rke2-agent.service: Found left-over process 812 (containerd-shim) in control group while starting unit. Ignoring.",
	"modprobe: FATAL: Module overlay not found in directory /lib/modules/6.1",

	own("info", "Managed etcd disabled on this node"),
	own("info", "Shutdown request received"),
	own("error", "Failed to process config: failed to process a.yaml: yaml: line 3: did not find expected key"),
	own("warning", "Unable to reconcile with remote datastore: https://10.0.0.1:9345/v1-rke2/server-bootstrap: 401 Unauthorized"),
	own("error", "Failed to connect to proxy: x509: certificate is valid for 10.0.0.1, not 10.0.0.2"),
	own("error", "Sending HTTP 401 response to 10.0.0.9:4000: not authorized"),
	klog("W", `failed calling webhook: x509: certificate is valid for hook.svc, not other.svc`),
	klog("E", `"Unable to authenticate the request" err="x509: certificate has expired or is not yet valid"`),
	klog("E", `"Failed to start healthcheck" err="listen tcp :30080: bind: address already in use"`),
	klog("E", `failed to list *v1.Node: nodes is forbidden: User "system:kube-scheduler" cannot list`),
	klog("E", `"Error syncing pod" err="ImagePullBackOff"`),

	own("fatal", "etcd cluster join failed: etcdserver: too many learner members in cluster"),
	own("fatal", "etcd cluster join failed: etcdserver: unhealthy cluster"),
	own("fatal", "preparing server: failed to get CA certs: Get \"https://10.0.0.1:9345/cacerts\": EOF"),
	own("fatal", "preparing server: CA cert validation failed: read: connection reset by peer"),
	own("fatal", "leaderelection lost for rke2"),
	own("error", `Shutdown request received: "failed to wait for API server to become ready: timed out"`),
	own("fatal", "error syncing: context canceled"),
}

func TestPermanentLinesEndTheWaitAtOnce(t *testing.T) {
	for text, want := range permanent {
		failure := agentDiagnosis(io.Discard).observe(journal, text, time.Now())
		if failure == nil || failure.Code != report.NotUp || !strings.Contains(failure.Text(), want) {
			t.Errorf("%s\ngives %v, want %q", text, failure, want)
		}
	}
}

func TestHarmlessLinesNeverEndIt(t *testing.T) {
	d, now := agentDiagnosis(io.Discard), time.Now()
	for _, later := range []time.Duration{0, time.Second, time.Hour} {
		for _, text := range harmless {
			if failure := d.observe(journal, text, now.Add(later)); failure != nil {
				t.Errorf("%s\ngives %v after %s", text, failure, later)
			}
		}
	}
	if failure := d.observe("containerd.log", own("error", "StartContainer failed: exec format error"), now); failure != nil {
		t.Errorf("a workload's image gives %v", failure)
	}
	if !d.Excused() {
		t.Error("a transient fatal line does not excuse the exit")
	}
}

func TestBriefFaultsBecomePermanent(t *testing.T) {
	for _, text := range []string{
		own("fatal", `no default routes found in "/proc/net/route"`),
		own("fatal", "etcd cluster join failed: context deadline exceeded"),
		own("error", "CA cert validation failed: x509: certificate has expired or is not yet valid"),
		own("fatal", "failed to get runtime image rancher/rke2-runtime: no such host"),
		own("info", "Retrying etcd cluster join: MemberAdd request timed out"),
		own("error", "Kubelet exited: exit status 1"),
	} {
		d, now := agentDiagnosis(io.Discard), time.Now()
		if d.observe(journal, text, now) != nil || d.observe(journal, text, now.Add(BriefFor/2)) != nil || d.observe(journal, text, now.Add(BriefFor)) == nil {
			t.Errorf("%s\nmust end the wait after %s, and no sooner", text, BriefFor)
		}
	}
}

func TestUnknownFatalLineCountsWhenItRepeats(t *testing.T) {
	for _, format := range []string{own("fatal", "port %d is cursed"), own("error", `Shutdown request received: "containerd exited: %d"`), "panic: index %d out of range", klog("F", "lost %d"), `{"level":"panic","msg":"tocommit(%d) is out of range"}`} {
		d := agentDiagnosis(io.Discard)
		if d.observe(journal, fmt.Sprintf(format, 17), time.Now()) != nil || d.observe(journal, own("fatal", "something else"), time.Now()) != nil || d.Excused() {
			t.Errorf("%s: once is enough, or excuses an exit", format)
		}
		if failure := d.observe(journal, fmt.Sprintf(format, 4242), time.Now()); failure == nil || !strings.Contains(failure.Cause, "4242") {
			t.Errorf("%s: twice gives %v", format, failure)
		}
	}
}

func TestSuspectIsTheFaultUntilProgressOutdatesIt(t *testing.T) {
	d := agentDiagnosis(io.Discard)
	_ = d.observe(journal, own("error", "failed to get CA certs: EOF"), time.Now())
	for i := range outdatedAfter {
		if cause := d.Suspect().Cause; !strings.Contains(cause, "does not answer") {
			t.Fatalf("after %d lines of progress: %s", i, cause)
		}
		_ = d.observe(journal, own("info", "Waiting for containerd startup"), time.Now())
	}
	if cause := d.Suspect().Cause; !strings.Contains(cause, "containerd has not come up") {
		t.Error(cause)
	}
}

func TestIgnoredSettingIsAWarning(t *testing.T) {
	var stderr strings.Builder
	failure := agentDiagnosis(&stderr).observe(journal, own("warning", "Unknown flag --cni found in config.yaml, skipping"), time.Now())
	if failure != nil || !strings.Contains(stderr.String(), "warning: this release ignores a setting: Unknown flag --cni") {
		t.Errorf("got %v and %q", failure, stderr.String())
	}
}

func TestLongLineIsRedactedBeforeItIsCut(t *testing.T) {
	const secret = "a-secret-that-straddles-the-cut"
	d := agentDiagnosis(io.Discard)
	d.out.Learn(secret)
	failure := d.observe(journal, "Node password rejected"+strings.Repeat(" .", quoteLength/2-20)+secret+strings.Repeat(" .", 99), time.Now())
	if strings.Contains(failure.Cause, secret[:8]) {
		t.Error(failure.Cause)
	}
}

func TestAFaultIsKnownWhateverSurroundsIt(t *testing.T) {
	around := rapid.StringOf(rapid.RuneFrom([]rune(`aZ09 "\=:{}[]%é` + "\t")))
	unit.Property(t, func(t *rapid.T) {
		message := around.Draw(t, "before") + "Node password rejected" + around.Draw(t, "after")
		text := own(rapid.SampledFrom([]string{"info", "warning", "error", "fatal"}).Draw(t, "level"), message)
		if failure := agentDiagnosis(io.Discard).observe(journal, text, time.Now()); failure == nil || !strings.Contains(failure.Cause, "another node of this name") {
			t.Fatalf("%s gives %+v", text, failure)
		}
	})
}

func FuzzLine(f *testing.F) {
	for text := range permanent {
		f.Add(text)
	}
	for _, text := range slices.Concat(harmless, []string{"", `level=fatal msg="open`, `{"level"`, "E9999 99:99:99.0 1 a] ", "\xff\x00"}) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		now := time.Now()
		if l := parse(text, now); len(l.message) > 3*longestLine {
			t.Errorf("a message of %d bytes", len(l.message))
		}
		// Whatever upstream's logger is given comes back, and only the level makes it fatal.
		if logged := own("info", text); len(logged) <= longestLine {
			if l := parse(logged, now); l.message != text || l.fatal {
				t.Errorf("%q became %+v", text, l)
			}
		}
		d := agentDiagnosis(io.Discard)
		_ = d.observe(journal, text, now)
		if failure := d.observe(journal, text, now); failure != nil && (failure.Code != report.NotUp || failure.Fix == "") {
			t.Errorf("%q gives %+v", text, failure)
		}
	})
}
