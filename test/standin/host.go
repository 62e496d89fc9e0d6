package main

import (
	"cmp"
	"net"
	"os"
	"os/user"
	"strings"
)

// inspectHost finds the node's address, and fails on a host that upstream cannot run on.
func (n *node) inspectHost() {
	n.ip = n.config.list("node-ip", "")[0]
	if n.ip == "" {
		n.ip = defaultRouteAddress()
	}
	if name := n.config.get("flannel-iface"); name != "" {
		if _, err := net.InterfaceByName(name); err != nil {
			fatalf("unable to find interface %s: %v", name, err)
		}
	}
	if n.isRKE2() {
		n.inspectProfile()
	}
}

func defaultRouteAddress() string {
	for route := range strings.Lines(text("/proc/net/route")) {
		if fields := strings.Fields(route); fields[1] == "00000000" {
			for _, address := range must(must(net.InterfaceByName(fields[0])).Addrs()) {
				ip, _, _ := strings.Cut(address.String(), "/")
				return ip
			}
		}
	}
	fatalf(`no default routes found in "/proc/net/route" or "/proc/net/ipv6_route"`)
	return ""
}

func (n *node) inspectProfile() {
	profile := n.config.get("profile")
	switch profile {
	case "":
		warnf("not running in CIS mode")
		return
	case "cis", "etcd":
	default:
		fatalf("invalid value provided for --profile flag")
	}
	if _, err := user.Lookup("etcd"); err != nil && n.role == "server" {
		fatalf("missing required: %v", err)
	}
	if profile != "cis" {
		return
	}
	for name, want := range map[string]string{
		"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1",
	} {
		if got := text("/proc/sys/" + strings.ReplaceAll(name, ".", "/")); got != want {
			fatalf("invalid kernel parameter value %s=%s - expected %s", name, got, want)
		}
	}
}

func (n *node) nodeName() string {
	name := strings.ToLower(cmp.Or(n.config.get("node-name"), must(os.Hostname())))
	if n.config.is("with-node-id") {
		name += "-" + keptRandom("/etc/rancher/node/id", 8)
	}
	return name
}

func listen(address string) net.Listener { return must(net.Listen("tcp", address)) }

// occupy holds a port of a component that is not there.
func occupy(listener net.Listener) {
	go func() {
		for {
			check(must(listener.Accept()).Close())
		}
	}()
}
