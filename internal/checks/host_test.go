package checks

import (
	"maps"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

func withRoute(to, link string) func(*facts.Network) {
	return func(n *facts.Network) {
		n.Routes = append(n.Routes, facts.Route{To: netip.MustParsePrefix(to), Link: link})
	}
}

func withMTU(mtu int) func(*facts.Network) { return func(n *facts.Network) { n.Links[0].MTU = mtu } }

func (files tree) and(name, text string) tree {
	more := maps.Clone(files)
	more[name] = text
	return more
}

// listening shows a socket in the kernel's own spelling: 0100007F:192B is 127.0.0.1:6443.
func listening(address string) tree {
	return tree{"/proc/net/tcp": "heading\n0: " + address + " 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 99 1 0 100 0 0 10 0\n"}
}

// Each check has a fault here, followed by the nearest cases that must not be refused.
func TestHost(t *testing.T) {
	const (
		pass, warn, fail = report.Pass, report.Warn, report.Fail
		k3s              = "distribution: k3s\nrole: server\n"
		unprepared       = firstServer + "prepare-host: false\n"
		newest           = "v1.35.0+rke2r1"
	)
	var (
		swapOn    = tree{"/proc/swaps": "Filename Type\n/swapfile file\n"}
		cgroupV1  = tree{"/proc/cgroups": "#name\ncpu 1 1 1\nmemory 2 1 1\n"}
		modules   = tree{"/lib/modules/6.1/modules.dep": "k/overlay.ko.xz:\nk/br_netfilter.ko.xz:\nk/nf_conntrack.ko.xz:\nk/nf_tables.ko.xz:\n"}
		enforcing = tree{"/sys/fs/selinux/enforce": "1"}
		apparmor  = tree{"/sys/module/apparmor/parameters/enabled": "Y", "/sys/kernel/security/apparmor/": ""}
		stub      = tree{"/etc/resolv.conf": "nameserver 127.0.0.53\n"}
		served    = tree{rke2Data + "server/token": "K10" + strings.Repeat("a", 64) + "::server:old\n", rke2Data + "server/db/etcd/config": "advertise-client-urls: https://192.0.2.10:2379\n"}
		cloud     = tree{"/etc/systemd/system/timers.target.wants/nm-cloud-setup.timer": ""}
		noRoute   = func(n *facts.Network) { n.Routes = nil }
	)
	for _, c := range []struct {
		id, name string
		scene    scene
		status   report.Status
		text     string
	}{
		{"systemd", "another init", scene{}, fail, "systemd"},
		{"systemd", "booted", scene{files: tree{"/run/systemd/system/": ""}}, pass, ""},
		{"size", "2 GB for RKE2", scene{files: tree{"/proc/meminfo": "MemTotal: 1900000 kB\n"}}, warn, "4.0 GiB"},
		{"size", "512 MB for a K3s agent", scene{file: "distribution: k3s\n" + someAgent, files: tree{"/proc/meminfo": "MemTotal: 460000 kB\n"}}, pass, ""},
		{"swap", "forbidden", scene{file: firstServer + "kubelet-arg: fail-swap-on=true", files: swapOn}, fail, "/swapfile"},
		{"swap", "tolerated", scene{files: swapOn}, pass, ""},
		{"clock", "chrony", scene{active: []string{"chronyd.service"}}, pass, ""},

		{"node-name", "underscore", scene{hostname: "Node_1"}, fail, "not a node name"},
		{"node-name", "too long with its id", scene{hostname: strings.Repeat("a", 60), file: firstServer + "with-node-id: true"}, fail, "63"},
		{"node-name", "capitals", scene{hostname: "Node-1.Example.com"}, pass, "node-1.example.com"},
		{"node-name", "default", scene{hostname: "localhost.localdomain", file: someAgent}, fail, "default name"},
		{"node-name", "default, alone", scene{hostname: "ubuntu"}, warn, "default name"},
		{"node-name", "default with an id", scene{hostname: "ubuntu", file: someAgent + "with-node-id: true"}, pass, ""},
		{"node-name", "default by choice", scene{file: someAgent + "node-name: ubuntu"}, pass, ""},

		{"cgroup", "v1 at 1.35", scene{files: cgroupV1, version: newest}, fail, "cgroup v1"},
		{"cgroup", "v1 at 1.34", scene{files: cgroupV1}, pass, ""},
		{"cgroup", "v1 allowed", scene{files: cgroupV1, version: newest, file: firstServer + "kubelet-arg: fail-cgroupv1=false"}, pass, ""},
		{"cgroup", "v1 allowed by a drop-in", scene{files: cgroupV1.and(rke2Data+"agent/etc/kubelet.conf.d/a.conf", "failCgroupV1: false"), version: newest}, pass, ""},
		{"cgroup", "memory disabled", scene{files: tree{"/proc/cgroups": "memory 0 1 0\n"}}, fail, "cgroup_enable=memory"},

		{"kernel-modules", "no vxlan", scene{files: modules}, fail, "vxlan"},
		{"kernel-modules", "no vxlan, none needed", scene{files: modules, file: k3s + "flannel-backend: host-gw"}, pass, ""},
		{"kernel-modules", "no vxlan on an agent", scene{files: modules, file: someAgent}, warn, "vxlan"},
		{"kernel-modules", "loaded", scene{files: modules.and("/sys/module/vxlan/", "")}, pass, ""},
		{"kernel-modules", "barred", scene{files: modules.and("/etc/modprobe.d/cis.conf", "install overlay /bin/false\n"), file: someAgent}, fail, "overlay"},
		{"kernel-modules", "a container", scene{}, report.Unknown, ""},

		{"sysctls", "inotify", scene{file: unprepared, files: tree{"/proc/sys/fs/inotify/max_user_instances": "128"}}, warn, "inotify"},
		{"sysctls", "wicked", scene{file: unprepared, files: tree{"/usr/sbin/wicked": ""}}, warn, "forwarding"},
		{"sysctls", "will be mended", scene{files: tree{"/proc/sys/fs/inotify/max_user_instances": "128"}}, pass, ""},
		{"profile", "a sysctl", scene{file: someAgent + "profile: cis\nprepare-host: false", files: tree{"/proc/sys/kernel/panic": "0"}}, fail, "kernel.panic is 0"},
		{"profile", "will be mended", scene{file: firstServer + "profile: cis", files: tree{"/proc/sys/kernel/panic": "0"}}, pass, ""},

		{"mounts", "a data disk to come", scene{files: tree{"/etc/fstab": "/dev/vdb /var/lib/rancher ext4 nofail 0 2\n"}}, settling, "/var/lib/rancher, which is not mounted"},
		{"selinux", "no policy", scene{files: enforcing, file: k3s}, fail, "k3s-selinux"},
		{"selinux", "not used", scene{files: enforcing.and("/usr/share/selinux/packages/rke2.pp", "")}, warn, "selinux: true"},
		{"selinux", "used", scene{files: enforcing.and("/usr/share/selinux/packages/rke2.pp", ""), file: firstServer + "selinux: true"}, pass, ""},
		{"apparmor", "no parser", scene{files: apparmor}, warn, "apparmor_parser"},
		{"apparmor", "parser", scene{files: apparmor.and("/sbin/apparmor_parser", "")}, pass, ""},
		{"fapolicyd", "no rule", scene{file: unprepared, active: []string{"fapolicyd.service"}}, fail, "dir=" + rke2Data},
		{"fapolicyd", "will be mended", scene{files: tree{"/etc/fapolicyd/rules.d/": ""}, active: []string{"fapolicyd.service"}}, pass, ""},

		{"default-route", "none", scene{network: noRoute}, settling, "no default route"},
		{"default-route", "none, on a node that runs", scene{network: noRoute, up: true}, warn, "no default route"},
		{"default-route", "none, and a run that changes nothing", scene{network: noRoute, up: true, mode: Applying}, "", ""},
		{"default-route", "none, and a restart", scene{network: noRoute, up: true, mode: Applying, file: firstServer + "debug: true"}, settling, ""},
		{"default-route", "skipped", scene{network: noRoute, file: firstServer + "preflight: {skip: default-route}"}, "", ""},
		{"node-ip", "interface", scene{file: k3s + "flannel-iface: eth1"}, settling, "eth1"},
		{"node-ip", "all addresses", scene{file: k3s + "flannel-iface: eth0\nbind-address: 0.0.0.0\nnode-ip: 192.0.2.10"}, pass, "192.0.2.10 on eth0"},
		{"cidr", "a route inside", scene{network: withRoute("10.43.7.0/24", "eth0")}, fail, "service-cidr 10.43.0.0/16 takes in the route"},
		{"cidr", "the name server", scene{files: tree{"/etc/resolv.conf": "nameserver 10.42.0.2"}}, fail, "name server"},
		{"cidr", "a wider route", scene{network: withRoute("10.0.0.0/8", "eth0")}, warn, "hides part"},
		{"cidr", "an IPv6 node", scene{network: withRoute("10.42.1.0/24", "eth0"), file: firstServer + "node-ip: 2001:db8::1"}, pass, "fd00:42::/56"},
		{"cidr", "the plugin's own", scene{network: withRoute("10.42.1.0/24", "flannel.1")}, pass, ""},

		{"ports", "an agent's API balancer", scene{file: someAgent, files: listening("0100007F:192B")}, fail, "TCP 6443"},
		{"ports", "a balancer on another address", scene{file: someAgent, files: listening("630200C0:192B")}, pass, ""},
		{"ports", "etcd beside SQLite", scene{file: k3s, files: listening("00000000:094B")}, pass, ""},
		{"ports", "etcd beside etcd", scene{file: k3s + "cluster-init: true", files: listening("00000000:094B")}, fail, "TCP 2379"},
		{"ports", "our own pod", scene{files: listening("00000000:094B").and(rke2Data+"server/token", "t")}, pass, ""},
		{"dns", "a stub alone", scene{files: stub}, warn, "loopback"},
		{"dns", "a stub among others", scene{files: tree{"/etc/resolv.conf": "nameserver 127.0.0.1\nnameserver 192.0.2.2"}}, warn, "loopback"},
		{"dns", "resolved", scene{files: stub.and("/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.2")}, pass, "192.0.2.2"},
		{"registries-file", "a login hides the wildcard", scene{file: firstServer + `registries: {mirrors: {"*": {endpoint: [a.test]}}, configs: {docker.io: {auth: {username: a, password: b}}}}`}, warn, "docker.io"},
		{"mtu", "tiny", scene{network: withMTU(1300), file: someAgent}, warn, "1330"},
		{"mtu", "Canal told", scene{network: withMTU(1450), file: firstServer + "manifests: {canal.yaml: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {vethuMTU: x}}'}"}, pass, ""},
		{"mtu", "Cilium", scene{network: withMTU(1450), file: firstServer + "cni: cilium"}, pass, ""},
		{"proxy", "peers", scene{files: tree{"/etc/default/rke2-server": "HTTPS_PROXY=http://proxy:3128\nNO_PROXY=.svc\n"}}, fail, "192.0.2.10"},
		{"proxy", "only containerd's", scene{files: tree{"/etc/default/rke2-server": "CONTAINERD_HTTPS_PROXY=http://proxy:3128\n"}}, pass, ""},
		{"nm-cloud-setup", "timer", scene{files: cloud, version: "v1.34.2+rke2r1"}, fail, "nm-cloud-setup.timer"},
		{"nm-cloud-setup", "a release that no longer minds", scene{files: cloud}, warn, "NetworkManager 1.32"},
		{"nm-cloud-setup", "masked", scene{files: cloud.and("/etc/systemd/system/nm-cloud-setup.timer", "")}, pass, ""},
		{"network-manager", "no rule", scene{file: unprepared, active: []string{"NetworkManager.service"}}, warn, "unmanaged-devices"},
		{"network-manager", "will be mended", scene{files: tree{"/etc/NetworkManager/conf.d/": ""}, active: []string{"NetworkManager.service"}}, pass, ""},
		{"firewall", "firewalld", scene{active: []string{"firewalld.service"}}, warn, "firewalld"},
		{"firewall", "ufw", scene{files: tree{"/etc/ufw/ufw.conf": "ENABLED=yes\n"}}, warn, "ufw"},
		{"firewall", "ufw installed", scene{files: tree{"/etc/ufw/ufw.conf": "ENABLED=no\n"}}, pass, ""},
		{"iptables", "1.8.4", scene{files: tree{"/sbin/iptables": "#!/bin/sh\necho 'iptables v1.8.4 (nf_tables)'"}}, warn, "duplicate"},
		{"iptables", "1.8.10", scene{files: tree{"/sbin/iptables": "#!/bin/sh\necho 'iptables v1.8.10 (nf_tables)'"}}, pass, ""},

		{"token", "none", scene{file: "server: https://192.0.2.1:9345"}, fail, "missing"},
		{"token", "no server", scene{file: "role: agent\ntoken: a"}, fail, "server"},
		{"token", "in a drop-in", scene{file: "server: https://192.0.2.1:9345", files: tree{"/etc/rancher/rke2/config.yaml.d/a.yaml": "token: a"}}, pass, ""},
		{"token", "a file to come", scene{file: "server: https://192.0.2.1:9345\ntoken-file: /t"}, awaited, "/t"},
		{"token", "bootstrap, for a server", scene{file: firstServer + "server: https://192.0.2.1:9345\ntoken-file: /t", files: tree{"/t": "abcdef.0123456789abcdef"}}, fail, "bootstrap"},
		{"files", "missing", scene{file: firstServer + "resolv-conf: /etc/pods.conf"}, fail, "/etc/pods.conf"},
		{"files", "to be written", scene{file: firstServer + "resolv-conf: /etc/pods.conf\nfiles: {/etc/pods.conf: text}"}, pass, ""},
		{"registries-file", "broken", scene{files: tree{"/etc/rancher/rke2/registries.yaml": "mirrors: a: b"}}, fail, "cannot be read"},
		{"registries-file", "misnamed", scene{files: tree{"/etc/rancher/rke2/registries.yml": ""}}, warn, "rename"},
		{"registries-file", "good", scene{files: tree{"/etc/rancher/rke2/registries.yaml": "mirrors: {}"}}, pass, ""},
		{"never-ready", "no kube-proxy", scene{file: firstServer + "cni: cilium\ndisable-kube-proxy: true"}, warn, "k8sServiceHost"},
		{"never-ready", "replaced", scene{file: firstServer + "cni: cilium\ndisable-kube-proxy: true", files: tree{rke2Data + "server/manifests/c.yaml": "kubeProxyReplacement k8sServiceHost"}}, pass, ""},
		{"never-ready", "no controller", scene{file: firstServer + "cloud-provider-name: external"}, warn, "tainted"},
		{"never-ready", "a packaged one", scene{file: firstServer + "cloud-provider-name: harvester"}, pass, ""},

		{"stale-state", "another token", scene{files: served, file: firstServer + "token: new"}, fail, "uninstall"},
		{"stale-state", "its short form", scene{files: served, file: firstServer + "token: old"}, pass, ""},
		{"etcd-address", "moved", scene{files: served, file: firstServer + "node-ip: 192.0.2.11"}, fail, "as 192.0.2.10"},
		{"etcd-address", "spelt out", scene{files: served, file: firstServer + "node-ip: 192.0.2.10"}, pass, ""},
		{"split-cluster", "a full token", scene{file: firstServer + "token: K10" + strings.Repeat("a", 64) + "::server:old"}, fail, "set `server`"},
		{"split-cluster", "with its CA", scene{file: firstServer + "token: K10" + strings.Repeat("a", 64) + "::server:old", files: tree{rke2Data + "server/tls/server-ca.crt": ""}}, pass, ""},
	} {
		t.Run(c.id+"/"+c.name, func(t *testing.T) { wantFinding(t, c.scene.finding(t, c.id), c.status, c.text) })
	}
}

func TestOwnSubnetIsExemptFromTheProxy(t *testing.T) {
	for address, want := range map[string]string{"192.0.2.10/24": "192.0.2.0/24", "192.0.2.10/32": "192.0.2.10/32", "2001:db8::1/64": "2001:db8::/64"} {
		link := facts.Link{Name: "eth0", Addresses: []netip.Prefix{netip.MustParsePrefix("fe80::1/64"), netip.MustParsePrefix(address)}}
		if got := (facts.Network{Links: []facts.Link{link}, Routes: []facts.Route{{Link: "eth0"}}}).Subnets(nil); len(got) != 1 || got[0] != want {
			t.Errorf("%s gives %q", address, got)
		}
	}
}

func TestDiskNamesTheUnusedSpace(t *testing.T) {
	const gib = 1 << 30
	small := facts.FileSystem{Size: 7 * gib / 2, Free: 2 * gib, Device: "254:1"}
	root := tree{
		"/proc/self/mountinfo": "1 0 254:1 / / rw - ext4 /dev/vda1 rw\n", "/sys/block/vda/dev": "254:0", "/sys/block/vda/size": "7340032",
		"/sys/block/vda/vda1/dev": "254:1", "/sys/block/vda/vda1/start": "2048", "/sys/block/vda/vda1/size": "7337984",
	}
	ephemeral := root.and("/sys/block/vdb/dev", "254:16").and("/sys/block/vdb/size", "83886080")
	large := root.and("/sys/block/vda/size", "83886080")
	for _, c := range []struct {
		name   string
		scene  scene
		fs     facts.FileSystem
		status report.Status
		text   string
	}{
		{"ephemeral disk", scene{files: ephemeral}, small, report.Fail, "/dev/vdb (40 GiB) is not mounted"},
		{"which LVM holds", scene{files: ephemeral.and("/sys/block/vdb/holders/dm-0", "")}, small, report.Fail, "needs 8.0 GiB make room"},
		{"partition", scene{files: large}, small, report.Fail, "/dev/vda1 has not grown into the last 37 GiB"},
		{"file system", scene{files: large.and("/sys/block/vda/vda1/size", "83884032")}, small, report.Fail, "has not grown to the 40 GiB of /dev/vda1"},
		{"fstab", scene{files: root.and("/etc/fstab", "/dev/vdb /mnt auto defaults,nofail 0 2\n/dev/sr0 /media auto noauto 0 0")}, small, report.Fail, "names /mnt, which is not mounted mount"},
		{"tight", scene{}, facts.FileSystem{Size: 12 * gib, Free: 9 * gib}, report.Warn, "should have 10 GiB"},
		{"nearly full", scene{}, facts.FileSystem{Size: 200 * gib, Free: 25 * gib}, report.Warn, "85%"},
		{"K3s", scene{file: "distribution: k3s\n" + firstServer}, facts.FileSystem{Size: 8 * gib, Free: 5 * gib}, report.Pass, ""},
		{"a node that has its images", scene{files: tree{rke2Data + "server/token": "t"}}, facts.FileSystem{Size: 12 * gib, Free: 3 * gib}, report.Pass, ""},
		{"archives already there", scene{files: tree{rke2Data + "agent/images/a.tar": "12345678"}}, facts.FileSystem{Size: 12 * gib, Free: 8*gib - 8}, report.Warn, ""},
	} {
		t.Run(c.name, func(t *testing.T) { wantFinding(t, c.scene.subject(t).judgeRoom(c.fs), c.status, c.text) })
	}
}

func TestSyncSpeed(t *testing.T) {
	wantFinding(t, judgeSync(40*time.Millisecond), report.Warn, "SSD")
	wantFinding(t, judgeSync(9*time.Millisecond), report.Pass, "")
	if got := (scene{}).finding(t, "fsync"); runtime.GOOS == "linux" && !strings.Contains(got.Observed, "a write takes") {
		t.Errorf("%+v", got)
	}
}
