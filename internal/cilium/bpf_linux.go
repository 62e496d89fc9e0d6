package cilium

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/host"
)

const (
	pinDir      = "/sys/fs/bpf/cilium"
	mapDir      = "/sys/fs/bpf/tc/globals"
	cgroupMount = "/run/cilium/cgroupv2"
)

// socketHooks are where Cilium's socket load balancer attaches.
var socketHooks = []ebpf.AttachType{
	ebpf.AttachCGroupInet4Connect, ebpf.AttachCGroupInet6Connect,
	ebpf.AttachCGroupUDP4Sendmsg, ebpf.AttachCGroupUDP6Sendmsg,
	ebpf.AttachCGroupUDP4Recvmsg, ebpf.AttachCGroupUDP6Recvmsg,
	ebpf.AttachCgroupInet4GetPeername, ebpf.AttachCgroupInet6GetPeername,
	ebpf.AttachCGroupInet4Bind, ebpf.AttachCGroupInet6Bind,
	ebpf.AttachCGroupInet4PostBind, ebpf.AttachCGroupInet6PostBind,
	ebpf.AttachCgroupInetSockRelease,
}

func socketPrograms(neighbours func() neighbours) ([]Leftover, error) {
	var found []Leftover
	seen := map[uint64]bool{}
	for _, dir := range []string{cgroupMount, "/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		id, ok := cgroupID(dir)
		if !ok || seen[id] || belongsToOuterHost(id) {
			continue
		}
		seen[id] = true
		attached, err := attachedTo(dir, id)
		if err != nil {
			return found, err
		}
		found = append(found, attached...)
	}
	// A cluster in containers may have attached these. This host's own still
	// show, and go, through their pins.
	if len(found) > 0 && neighbours().contained {
		return nil, nil
	}
	return found, nil
}

func cgroupID(dir string) (id uint64, ok bool) {
	var system unix.Statfs_t
	var stat unix.Stat_t
	ok = unix.Statfs(dir, &system) == nil && system.Type == unix.CGROUP2_SUPER_MAGIC && unix.Stat(dir, &stat) == nil
	return stat.Ino, ok
}

// belongsToOuterHost reports whether this is a container looking at the
// kernel's root cgroup. Whatever is attached there serves the machine around
// it, whose Cilium agent cannot be seen from here.
func belongsToOuterHost(cgroup uint64) bool {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return isOuter(cgroup, namespace)
}

func isOuter(cgroup uint64, pidNamespace string) bool {
	const rootCgroup, initialNamespace = 1, "pid:[4026531836]" // both fixed by the kernel
	return cgroup == rootCgroup && pidNamespace != initialNamespace
}

func attachedTo(dir string, id uint64) ([]Leftover, error) {
	cgroup, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer cgroup.Close()
	var found []Leftover
	for _, hook := range socketHooks {
		result, err := link.QueryPrograms(link.QueryOptions{Target: int(cgroup.Fd()), Attach: hook})
		if errors.Is(err, unix.EINVAL) { // a hook newer than the kernel
			continue
		} else if err != nil {
			return found, err
		}
		for _, program := range result.Programs {
			name, err := programName(program.ID)
			if err != nil {
				return found, err
			}
			if strings.HasPrefix(name, "cil_sock") {
				found = append(found, Leftover{SocketProgram, name + " on " + dir, func(context.Context) error {
					return detachSocketProgram(dir, id, hook, program.ID)
				}})
			}
		}
	}
	return found, nil
}

// programName is "" for a program that has just gone.
func programName(id ebpf.ProgramID) (string, error) {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return "", host.IgnoreAbsent(err)
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return "", err
	}
	return info.Name, nil
}

// detachSocketProgram undoes either way of attaching: through a link, wherever
// that is pinned, or directly, as on kernels before 5.7.
func detachSocketProgram(dir string, cgroupID uint64, hook ebpf.AttachType, id ebpf.ProgramID) error {
	var links link.Iterator
	defer links.Close()
	for links.Next() {
		if info, err := links.Link.Info(); err == nil && info.Program == id && info.Cgroup() != nil && info.Cgroup().CgroupId == cgroupID {
			return detach(links.Link)
		}
	}
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return host.IgnoreAbsent(err)
	}
	defer program.Close()
	cgroup, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	return host.IgnoreAbsent(link.RawDetachProgram(link.RawDetachProgramOptions{Target: int(cgroup.Fd()), Program: program, Attach: hook}))
}

// detach leaves a link that the kernel cannot detach to end with its pin.
func detach(l link.Link) error {
	if err := l.Detach(); !errors.Is(err, ebpf.ErrNotSupported) && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// pins lists links before maps.
func pins() ([]Leftover, error) {
	var found []Leftover
	err := filepath.WalkDir(pinDir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = append(found, pin(name))
		}
		return host.IgnoreAbsent(err)
	})
	if slices.ContainsFunc(found, func(pin Leftover) bool { return pinsOuterHost(pin.Name) }) {
		return nil, nil // this is that machine's file system
	}
	for _, name := range host.Live.List(mapDir, "cilium_*") {
		found = append(found, pin(name))
	}
	return found, err
}

func pinsOuterHost(name string) bool {
	pinned, err := link.LoadPinnedLink(name, nil)
	if err != nil {
		return false
	}
	defer pinned.Close()
	info, err := pinned.Info()
	return err == nil && info.Cgroup() != nil && belongsToOuterHost(info.Cgroup().CgroupId)
}

func pin(name string) Leftover {
	return Leftover{Pin, name, func(context.Context) error {
		// Without this the kernel would detach the link some time later, or
		// never while a process holds it open.
		if pinned, err := link.LoadPinnedLink(name, nil); err == nil {
			defer pinned.Close()
			if err := detach(pinned); err != nil {
				return err
			}
		}
		err := os.Remove(name)
		for dir := filepath.Dir(name); strings.HasPrefix(dir, pinDir) && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
		return host.IgnoreAbsent(err)
	}}
}

func mounts() ([]Leftover, error) {
	if _, err := os.Stat(cgroupMount); err != nil {
		return nil, host.IgnoreAbsent(err)
	}
	if _, mounted := cgroupID(cgroupMount); !mounted {
		return nil, nil
	}
	return []Leftover{{Mount, cgroupMount, func(context.Context) error {
		for { // restarts of Cilium can stack mounts
			if _, mounted := cgroupID(cgroupMount); !mounted {
				return nil
			}
			if err := unix.Unmount(cgroupMount, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
				return err
			}
		}
	}}}, nil
}
