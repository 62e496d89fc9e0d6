//go:build linux

// Command leftovers plants in a test machine what Cilium leaves behind: real
// BPF programs, links and maps. It attaches socket programs only to a cgroup
// that it has made, since the machine shares its kernel.
//
//	leftovers plant     make it all
//	leftovers connect   succeed if a process in that cgroup can connect
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path"
	"runtime/debug"
	"strconv"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	bpffs  = "/sys/fs/bpf"
	mount  = "/run/cilium/cgroupv2"
	cgroup = "/run/leftovers-cgroup" // a second view, which outlasts the mount
	uplink = "uplink"                // stands for a device of the host's own
)

func main() {
	debug.SetGCPercent(-1) // a finalizer would close descriptors that are still in use
	if _, err := os.Stat("/run/host/container-manager"); err != nil {
		log.Fatal("this is only for a test machine")
	}
	map[string]func(){"plant": plant, "connect": connect}[os.Args[1]]()
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func plant() {
	mountBPF()
	makeCgroup()
	for _, pair := range [][2]string{{"cilium_host", "cilium_net"}, {"lxc0123456789ab", "pod"}, {"lxcbr0", "guest"}, {uplink, "switch"}} {
		check(netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: pair[0]}, PeerName: pair[1]}))
	}
	for _, name := range []string{"cilium_lb4_services_v2", "not_ours"} {
		pin(must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 4, ValueSize: 4, MaxEntries: 1})), "tc/globals/"+name)
	}

	// Each refuses its call: through a pinned link, through one pinned in another
	// place, and attached directly, as on old kernels.
	target := int(must(os.Open(cgroup)).Fd())
	for name, place := range map[string]string{"cil_sock4_connect": "cilium/socketlb/links/cgroup/", "cil_sock4_other": "elsewhere/"} {
		deny := program(name, ebpf.CGroupSockAddr, ebpf.AttachCGroupInet4Connect, 0)
		pin(must(link.AttachRawLink(link.RawLinkOptions{Target: target, Program: deny, Attach: ebpf.AttachCGroupInet4Connect})), place+name)
	}
	deny := program("cil_sock4_sendmsg", ebpf.CGroupSockAddr, ebpf.AttachCGroupUDP4Sendmsg, 0)
	check(link.RawAttachProgram(link.RawAttachProgramOptions{Target: target, Program: deny, Attach: ebpf.AttachCGroupUDP4Sendmsg}))

	device := must(netlink.LinkByName(uplink))
	index := device.Attrs().Index
	classifier := program("cil_from_netdev", ebpf.SchedCLS, 0, 0)
	pin(must(link.AttachTCX(link.TCXOptions{Interface: index, Program: classifier, Attach: ebpf.AttachTCXIngress})), "cilium/devices/uplink/links/cil_from_netdev")
	check(netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT}}))
	for priority, name := range []string{"cil_to_netdev-uplink", "not_ours"} {
		attrs := netlink.FilterAttrs{LinkIndex: index, Parent: netlink.HANDLE_MIN_EGRESS, Handle: 1, Protocol: unix.ETH_P_ALL, Priority: uint16(priority + 1)}
		check(netlink.FilterAdd(&netlink.BpfFilter{FilterAttrs: attrs, Fd: classifier.FD(), Name: name, DirectAction: true}))
	}
	const xdpPass = 2
	check(netlink.LinkSetXdpFdWithFlags(device, program("cil_xdp_entry", ebpf.XDP, ebpf.AttachXDP, xdpPass).FD(), unix.XDP_FLAGS_SKB_MODE))
}

// mountBPF gives the machine a BPF file system of its own.
func mountBPF() {
	if _, err := os.Stat(bpffs); err != nil {
		check(unix.Mount("", "/sys", "", unix.MS_REMOUNT|unix.MS_BIND, "")) // the container's is a read-only tmpfs
		check(os.MkdirAll(bpffs, 0o700))
	}
	check(unix.Mount("bpf", bpffs, "bpf", 0, "mode=700"))
}

// makeCgroup makes an empty cgroup within the machine's own, and shows it where Cilium mounts the root.
func makeCgroup() {
	tree := "/sys/fs/cgroup/unified"
	if _, err := os.Stat(tree); err != nil {
		tree = path.Dir(tree)
	}
	own := path.Join(tree, "system.slice", "leftovers")
	check(os.Mkdir(own, 0o755))
	for _, view := range []string{mount, cgroup} {
		check(os.MkdirAll(view, 0o755))
		check(unix.Mount(own, view, "", unix.MS_BIND, ""))
	}
}

func program(name string, kind ebpf.ProgramType, hook ebpf.AttachType, verdict int32) *ebpf.Program {
	return must(ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: name, Type: kind, AttachType: hook, License: "Apache-2.0",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, verdict), asm.Return()},
	}))
}

func pin(object interface{ Pin(string) error }, name string) {
	name = path.Join(bpffs, name)
	check(os.MkdirAll(path.Dir(name), 0o755))
	check(object.Pin(name))
}

func connect() {
	check(os.WriteFile(cgroup+"/cgroup.procs", []byte(strconv.Itoa(os.Getpid())), 0))
	socket := must(net.ListenPacket("udp4", "127.0.0.1:0"))
	_, connectErr := net.Dial("udp4", socket.LocalAddr().String())
	_, sendErr := socket.WriteTo([]byte("x"), socket.LocalAddr())
	if err := errors.Join(connectErr, sendErr); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}
