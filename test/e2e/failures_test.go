//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/release"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

const (
	// A produced fault is really there, in a container. A replayed one is a copy
	// of what its kernel, or upstream's log, would show.
	produced = "produced"
	replayed = "replayed"

	failureKinds = 33
)

// attempt is one use of a file on a machine.
type attempt struct {
	file string
	// before and after are scripts that change the machine. mounts is one that
	// changes only what this attempt sees.
	before, after, mounts string
	script                wire.Script
}

// fault is one way in which a boot fails, with the nearest case that must not.
type fault struct {
	kind      int
	name, how string
	attempt
	command []string // apply, if empty
	exit    int
	cause   []string

	// check passes for the near miss.
	check string
	near  attempt
}

// failureRig is what the faults are tried on: RKE2, with a running server.
type failureRig struct {
	network              *bed.Network
	server               *bed.Machine
	founder, agent, keys string // files, and the keys that all of them have
}

// refusals leave the host as it was, so they share one.
func (r failureRig) refusals(t *testing.T) []fault {
	founder, agent := r.founder, r.agent
	joining := func(address string) string { return "server: https://" + address + "\n" + r.keys }
	token := func(token string) string { return strings.Replace(agent, clusterToken, token, 1) }
	fullToken := strings.TrimSpace(r.server.ReadFile(rke2.data("server/token")))
	peer := "role: server\n" + agent
	alias := attempt{mounts: "echo " + r.server.IP + " alias >/run/hosts; mount --bind /run/hosts /etc/hosts", file: joining("alias:9345")}
	dataDisk := func(options string) attempt {
		return attempt{file: founder + "data-dir: /mnt/rke2\n", mounts: "mount -t tmpfs -o " + options + " none /mnt"}
	}
	showing := func(file string, paths ...string) attempt { // path, content, path, content...
		script := "mount -t tmpfs none /sys; mount -t tmpfs none /lib/modules"
		for pair := range slices.Chunk(paths, 2) {
			script += fmt.Sprintf(`; mkdir -p $(dirname %[1]s); echo "%[2]s" >%[1]s`, pair[0], pair[1])
		}
		return attempt{file: file, before: "mkdir -p /lib/modules", mounts: script}
	}
	const modules, builtin = "/lib/modules/$(uname -r)/modules.builtin", "/overlay.ko /br_netfilter.ko /nf_conntrack.ko /nf_tables.ko"
	listening := func(port int) attempt {
		return attempt{file: agent, before: fmt.Sprintf("systemd-run -q --unit=holder --socket-property=ListenStream=%d true", port), after: "systemctl stop holder.socket"}
	}
	stray := func(name string) attempt {
		return attempt{file: founder, before: "install -D /var/tmp/" + name + " " + rke2.data("agent/images/"+name), after: "rm -r /var/lib/rancher"}
	}
	defaultImagesOnly := func(keys string) attempt {
		dir := bed.Release(t, rke2.version)
		return attempt{file: strings.Replace(founder, dir, "/run/source", 1) + keys, after: "rm -r /run/source",
			before: fmt.Sprintf("mkdir /run/source; cd %s; cp sha256sum* rke2.linux* rke2-images.linux*.zst /run/source", dir)}
	}
	proxied := func(exempt string) attempt {
		return attempt{file: agent, after: "rm /etc/default/rke2-agent",
			before: "printf 'HTTPS_PROXY=http://" + bed.HostIP + ":3128\\nNO_PROXY=" + exempt + "\\n' >/etc/default/rke2-agent"}
	}
	named := func(name, file string) attempt {
		return attempt{file: file, before: "hostname " + name, after: "hostname spare"}
	}
	cloudSetup := "printf '[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=NetworkManager.service\\n' >/lib/systemd/system/nm-cloud-setup.service; systemctl --no-reload -q "
	// A run would first give some of these faults its grace, or wait for the server.
	dryRun, check := []string{"apply", "--dry-run"}, []string{"check"}
	const needsV2 = "v1.35.0+rke2r1"
	bed.Release(t, needsV2)
	onV1 := showing(strings.ReplaceAll(agent, rke2.version, needsV2))
	allowed, how := onV1, replayed
	allowed.file += "kubelet-arg: fail-cgroupv1=false\n"
	if r.server.Exists("/sys/fs/cgroup/cgroup.controllers") {
		onV1.mounts += "; echo memory 1 1 1 >/run/cgroups; mount --bind /run/cgroups /proc/cgroups"
		allowed.mounts = onV1.mounts
	} else {
		onV1.mounts, allowed.mounts, how = "", "", produced
	}

	return []fault{
		{1, "the API's port", produced, attempt{file: joining(r.server.IP + ":6443")}, nil, 3, []string{"join-tls:", "is the Kubernetes API", ":9345"}, "join-tls", attempt{file: agent}},
		{2, "no server", produced, attempt{file: joining(bed.HostIP + ":9345")}, check, 3, []string{"join-tcp:", "connection refused", "admits TCP 9345"}, "join-tcp", alias},
		{3, "wrong token", produced, attempt{file: token("incorrect-horse")}, nil, 3, []string{"join-token:", "rejects the token"}, "join-token", attempt{file: token(fullToken)}},
		{4, "another CA", produced, attempt{file: token("K10" + strings.Repeat("0", 64) + "::server:" + clusterToken)}, nil, 3,
			[]string{"join-ca:", "CA hash"}, "join-ca", attempt{file: token(fullToken)}},
		{5, "token cut short", produced, attempt{file: token(fullToken[:40])}, nil, 2, []string{"cut short"}, "token", attempt{file: token(`"` + fullToken + `\n"`)}},
		{5, "token-file cut short", produced, attempt{file: strings.Replace(agent, "token: "+clusterToken, "token-file: /run/token", 1), before: "echo K10abc >/run/token"}, nil, 3,
			[]string{"token: the token is malformed"}, "token", attempt{file: strings.Replace(agent, "token: "+clusterToken, "token-file: /run/token", 1), before: "echo ' " + fullToken + "' >/run/token"}},
		{6, "an image's name", produced, named("ubuntu", agent), nil, 3, []string{"node-name:", "default name"}, "node-name", named("ubuntu-3", agent)},
		{7, "balancer terminates TLS", produced, attempt{file: joining(r.terminatingBalancer())}, nil, 3, []string{"join-certificate:", "terminates TLS"}, "join-certificate", alias},
		{7, "name not in tls-san", produced, attempt{file: "role: server\n" + alias.file, mounts: alias.mounts}, nil, 3, []string{"add alias to tls-san"}, "join-certificate", attempt{file: peer}},
		{8, "a year behind", produced, attempt{file: joining(r.supervisorAt(t, 365*24*time.Hour))}, check, 3,
			[]string{"join-clock:", "behind the server's"}, "join-clock", attempt{file: joining(r.supervisorAt(t, 3*time.Second))}},
		{9, "server behind the proxy", produced, proxied("localhost"), nil, 3, []string{"proxy:", r.server.IP + " to the proxy"}, "proxy", proxied("10.0.0.0/24")},
		{10, "another pod range", produced, attempt{file: peer + "cluster-cidr: 10.44.0.0/16\n"}, nil, 3,
			[]string{"cluster-cidr is 10.44.0.0/16 here and 10.42.0.0/16 there"}, "join-settings", attempt{file: peer + "cluster-cidr: 10.42.0.0/16\nsecrets-encryption: true\n"}},
		{12, "etcd's peer port closed", produced, attempt{file: peer, before: "ip rule add ipproto tcp dport 2380 prohibit", after: "ip rule del ipproto tcp dport 2380 prohibit"}, check, 3,
			[]string{"join-etcd:", r.server.IP + ":2380", "admit TCP 2379 and 2380"}, "join-etcd", attempt{file: peer}},
		{13, "misspelt key", produced, attempt{file: agent + "node-lable: a=b\n"}, nil, 2, []string{"node-label"}, "token", attempt{file: agent + "node-label: a=b\n"}},
		{14, "reserved label", produced, attempt{file: agent + "node-label: node-role.kubernetes.io/worker=true\n"}, nil, 2,
			[]string{"node-role.kubernetes.io/worker"}, "token", attempt{file: agent + "node-label: node.kubernetes.io/pool=a\n"}},
		{15, "registry CA missing", produced, attempt{file: agent + privateRegistry}, nil, 3, []string{"files:", "/etc/registry.pem"}, "files", attempt{file: agent + privateRegistry + "files: {/etc/registry.pem: text}\n"}},
		{16, "no etcd user", produced, attempt{file: founder + "profile: etcd\nprepare-host: false\n"}, nil, 3, []string{"profile:", "etcd user"}, "profile", attempt{file: founder + "profile: etcd\n"}},
		{17, "pods on the host's network", produced, attempt{file: founder + "cluster-cidr: 10.0.0.0/16\n"}, nil, 3,
			[]string{"cidr:", "takes in this host's address"}, "cidr", attempt{file: founder + "cluster-cidr: 10.1.0.0/16\n"}},
		{18, "another host's address", produced, attempt{file: agent + "node-ip: 10.0.0.99\n"}, check, 3, []string{"node-ip:", "on no interface"},
			"node-ip", attempt{file: agent + "node-ip: 10.0.0.99\n", before: "ip addr add 10.0.0.99/24 dev eth0", after: "ip addr del 10.0.0.99/24 dev eth0"}},
		{20, "images for another CPU", produced, stray("foreign.tar.zst"), nil, 3, []string{"image-archives:", "not linux/" + runtime.GOARCH}, "image-archives", stray("own.tar.zst")},
		{21, "Cilium without its images", produced, defaultImagesOnly("cni: cilium\n"), nil, 3, []string{"image-sets:", "rke2-images-cilium"}, "image-sets", defaultImagesOnly("cni: canal\n")},
		{22, "no default route", produced, attempt{file: agent, before: "ip route del default", after: "ip route add default via " + bed.HostIP}, nil, 3, []string{"default-route:"},
			"default-route", attempt{file: agent, before: "ip route replace default dev eth0", after: "ip route replace default via " + bed.HostIP}},
		{23, "no memory controller", replayed, showing(agent, "/sys/fs/cgroup/cgroup.controllers", "cpuset cpu pids"), nil, 3,
			[]string{"cgroup:", "lacks the controller memory"}, "cgroup", showing(agent, "/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory")},
		{23, "cgroup v1 at 1.35", how, onV1, nil, 3, []string{"cgroup:", "cgroup v1, on which"}, "cgroup", allowed},
		{24, "the kubelet's port", produced, listening(10250), nil, 3, []string{"ports:", "systemd (pid 1) listens on TCP 10250"}, "ports", listening(2379)},
		{25, "a flavor without a disk", produced, dataDisk("size=3500m"), nil, 3, []string{"disk:", "3.4 GiB free", "needs 8.0 GiB"}, "disk", dataDisk("size=12g")},
		{26, "noexec", produced, dataDisk("size=12g,noexec"), nil, 3, []string{"mounts:", "remount /mnt with exec"}, "mounts", dataDisk("size=12g,nosuid")},
		{27, "no SELinux policy", replayed, showing(agent, "/sys/fs/selinux/enforce", "1"), nil, 3, []string{"selinux:", "rke2-selinux"}, "selinux", showing(agent, "/sys/fs/selinux/enforce", "0")},
		{28, "nm-cloud-setup", produced, attempt{file: agent, before: cloudSetup + "enable nm-cloud-setup"}, nil, 3,
			[]string{"nm-cloud-setup.service is enabled"}, "nm-cloud-setup", attempt{file: agent, before: cloudSetup + "disable nm-cloud-setup"}},
		{29, "no vxlan", replayed, showing(founder, modules, builtin), nil, 3, []string{"kernel-modules:", "lacks vxlan"}, "kernel-modules", showing(founder, modules, builtin+" /vxlan.ko")},
		{30, "only a loopback resolver", produced, attempt{file: founder, mounts: "echo nameserver 127.0.0.53 >/run/stub; mount --bind /run/stub /etc/resolv.conf"}, dryRun, 0,
			[]string{"warning: dns:", "loopback"}, "dns", attempt{file: founder}},
		{30, "a tenant network's MTU", produced, attempt{file: founder, before: "ip link set eth0 mtu 1450", after: "ip link set eth0 mtu 1500"}, dryRun, 0,
			[]string{"warning: mtu:", "vethuMTU to 1400"}, "mtu", attempt{file: founder}},
		{31, "a replaced first server", produced, attempt{file: founder + "tls-san: [" + r.server.IP + "]\n"}, nil, 3, []string{"split-cluster:", "server: " + rke2.joinURL(r.server)},
			"split-cluster", attempt{file: strings.Replace(founder, clusterToken, "another-cluster", 1) + "tls-san: [" + r.server.IP + "]\n"}},
		{33, "Cilium's devices", produced, attempt{file: agent, before: "ip link add cilium_host type veth peer name cilium_net", after: "ip link del cilium_host"}, nil, 3,
			[]string{"cilium-leftovers:", "cilium_host", "rkeboot uninstall"}, "cilium-leftovers", attempt{file: agent, before: "ip link add cilia0 type veth", after: "ip link del cilia0"}},
	}
}

const privateRegistry = "registries: {mirrors: {quay.io: {endpoint: ['https://mirror.test']}}, configs: {mirror.test: {tls: {ca_file: /etc/registry.pem}}}}\n"

// nodeRefusals need a node that has run.
func (r failureRig) nodeRefusals(t *testing.T) []fault {
	const older = "v1.33.3+rke2r1"
	bed.Release(t, older)
	bed.Release(t, rke2.nextPatch)
	version := func(v string) attempt { return attempt{file: strings.ReplaceAll(r.founder, rke2.version, v)} }
	return []fault{
		{31, "another cluster's token", produced, attempt{file: strings.Replace(r.founder, clusterToken, "a-new-cluster", 1)}, nil, 3,
			[]string{"stale-state:", "token is not the file's"}, "stale-state", attempt{file: r.founder}},
		{32, "a downgrade", produced, version(older), nil, 3, []string{"version-skew:", older}, "version-skew", version(rke2.nextPatch)},
	}
}

// hangs show only once the unit runs. The faults in one list follow each other on one machine.
func (r failureRig) hangs() [][]fault {
	const brief = "wait: {timeout: 4s}\n"
	race := []string{wire.Line("error", `Shutdown request received: "etcd cluster join failed: etcdserver: too many learner members in cluster"`)}
	return [][]fault{{
		{kind: 2, name: "the server never comes", how: produced, attempt: attempt{file: "server: https://" + bed.HostIP + ":9345\n" + r.keys + brief},
			exit: 5, cause: []string{"is not active after 4s: join-tcp: cannot connect to " + bed.HostIP + ":9345", "security group admits TCP 9345"}},
		{kind: 6, name: "a cloned name", how: produced, attempt: attempt{file: r.agent + "node-name: server\n"}, exit: 5, cause: []string{"error: the cluster has another node of this name"}},
		{kind: 14, name: "a label in a drop-in", how: produced, exit: 5, cause: []string{"error: the kubelet may not set one of its labels", "--- " + rke2.data("agent/logs/kubelet.log")},
			attempt: attempt{file: r.agent, before: "cd /etc/rancher/rke2; mkdir config.yaml.d; echo 'node-label: node-role.kubernetes.io/a=b' >config.yaml.d/a.yaml", after: "rm -r /etc/rancher/rke2/config.yaml.d"}},
		{kind: 14, name: "mended, with the old lines still in the logs", how: produced, attempt: attempt{file: r.agent}, cause: []string{"agent is active"}},
	}, {
		{kind: 11, name: "etcd stays busy", how: replayed, attempt: attempt{file: r.founder + brief, script: wire.Script{Journal: race, Then: wire.Hang}},
			exit: 5, cause: []string{"is not active after 4s: etcd admits no new member"}},
		{kind: 11, name: "two lost races", how: replayed, cause: []string{"server is active"},
			attempt: attempt{file: r.founder + "cni: none\n", before: quickRestarts(rke2.serverUnit), script: wire.Script{Starts: 3, Journal: race, Then: wire.Quit}}},
		{kind: 19, name: "no network plugin", how: produced, attempt: attempt{file: r.founder + "cni: none\nnode-label: a=b\nwait: {for: ready, timeout: 6s}\n"},
			exit: 5, cause: []string{"warning: never-ready:", "is not Ready: container runtime", "after 6s"}},
	}}
}

// TestFailureKinds goes through every known way in which a node fails.
func TestFailureKinds(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	server := network.Boot("server")
	r := failureRig{network, server, rke2.serverFile(t), rke2.agentFile(t, server), rke2.commonKeys(t)}
	wantExit(t, applyFile(server, r.founder), 0)

	groups := append([][]fault{r.nodeRefusals(t), r.refusals(t)}, r.hangs()...)
	for kind := 1; kind <= failureKinds; kind++ {
		if !slices.ContainsFunc(slices.Concat(groups...), func(f fault) bool { return f.kind == kind }) {
			t.Errorf("kind %d has no case", kind)
		}
	}
	for i, name := range []string{"server", "spare", "agent", "founder"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := server
			if name != "server" {
				m = network.Add(name).With(t)
				m.PowerOn(imageArchive(t, "own.tar.zst", runtime.GOARCH), imageArchive(t, "foreign.tar.zst", "s390x"))
			}
			for _, f := range groups[i] {
				t.Run(fmt.Sprintf("%d %s, %s", f.kind, f.name, f.how), func(t *testing.T) { f.test(t, m.With(t)) })
			}
		})
	}
}

func (f fault) test(t *testing.T, m *bed.Machine) {
	f.on(m, func(run func(...string) bed.Result) {
		if f.check != "" {
			// The rest of the system is the image's, and a running node changes its own data.
			ignored := []string{"/usr/share", "/usr/lib/python3", "/usr/lib/" + strings.Replace(runtime.GOARCH, "amd64", "x86_64", 1) + "-linux-gnu", rke2.data("server/db")}
			before := m.Snapshot(ignored...)
			defer wantUntouched(t, m, before, ignored...)
		}
		wantExit(t, run(f.command...), f.exit, f.cause...)
	})
	if f.check == "" {
		return
	}
	f.near.on(m, func(run func(...string) bed.Result) {
		result := run("check", "--output", "json")
		// The data disk of these cases is a tmpfs, which earns a warning of its own.
		if status := statusOfCheck(t, result, f.check); status != "pass" && (f.check != "mounts" || status != "warn") {
			t.Errorf("the near miss gives %s %q: %s", f.check, status, result)
		}
	})
}

func (a attempt) on(m *bed.Machine, test func(run func(args ...string) bed.Result)) {
	if a.before != "" {
		m.Shell(a.before)
	}
	if a.after != "" {
		defer m.Shell(a.after)
	}
	if a.script.Then != wire.CarryOn {
		m.Script(a.script)
		defer m.Script()
	}
	test(func(args ...string) bed.Result {
		return m.Pipe(a.file, slices.Concat([]string{"unshare", "--mount", "sh", "-ec", cmp.Or(a.mounts, ":") + `; exec rkeboot "$@" --config -`, "sh"}, args)...)
	})
}

func statusOfCheck(t *testing.T, result bed.Result, id string) string {
	t.Helper()
	var parsed struct{ Checks []struct{ ID, Status string } }
	if err := json.Unmarshal([]byte(result.Stdout), &parsed); err != nil {
		t.Fatalf("%v: %s", err, result)
	}
	for _, check := range parsed.Checks {
		if check.ID == id {
			return check.Status
		}
	}
	return ""
}

func quickRestarts(unit string) string {
	return fmt.Sprintf("mkdir -p /etc/systemd/system/%s.service.d; printf '[Unit]\\nStartLimitIntervalSec=0\\n[Service]\\nRestartSec=1s\\n' >/etc/systemd/system/%[1]s.service.d/quick.conf", unit)
}

func imageArchive(t *testing.T, name, arch string) bed.Option {
	var archive bytes.Buffer
	if err := release.WriteImages(&archive, name, arch, "example.test/app:1"); err != nil {
		t.Fatal(err)
	}
	return bed.File("/var/tmp/"+name, archive.String(), 0o644)
}

// terminatingBalancer stands before the server with a certificate of its own.
func (r failureRig) terminatingBalancer() (address string) {
	balancer := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: r.server.IP + ":9345"})
	balancer.Transport = &http.Transport{DialContext: r.network.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	front, _ := r.network.ServeTLS(balancer)
	return strings.TrimPrefix(front, "https://")
}

// supervisorAt serves a CA that was made an hour ago by a clock that runs ahead.
func (r failureRig) supervisorAt(t *testing.T, ahead time.Duration) (address string) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	made := time.Now().Add(ahead - time.Hour)
	template := &x509.Certificate{NotBefore: made, NotAfter: made.AddDate(10, 0, 0), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.ParseIP(bed.HostIP)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	listener := r.network.Listen(0)
	go http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}), //nolint:errcheck // it ends with the listener
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
			_ = pem.Encode(w, &pem.Block{Type: "CERTIFICATE", Bytes: der})
		}))
	return listener.Addr().String()
}
