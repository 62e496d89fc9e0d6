//go:build linux

package main

import (
	"fmt"
	"os"
	"regexp"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is the kernel's ptrace_syscall_info at the entry of a call.
type call struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

// changes are the calls that change a name, with the argument that holds it.
var changes = map[uint64]struct {
	verb string
	arg  int
}{
	unix.SYS_MKDIRAT:   {"mkdir", 1},
	unix.SYS_RENAMEAT:  {"rename", 3},
	unix.SYS_RENAMEAT2: {"rename", 3},
	unix.SYS_UNLINKAT:  {"remove", 1},
	unix.SYS_LINKAT:    {"link", 3},
	unix.SYS_SYMLINKAT: {"symlink", 2},
	unix.SYS_UMOUNT2:   {"unmount", 0},
}

// serviceMethod is in a D-Bus message that changes a unit.
var serviceMethod = regexp.MustCompile(`(?s)^l\x01.*\x00(\w*(?:Start|Restart|Stop|Kill)Unit|(?:En|Dis)ableUnitFiles|Reload)\x00`)

// stepAt describes the call that a thread is entering, or returns "" if it changes nothing.
func stepAt(thread int) string {
	var c call
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(c), uintptr(unsafe.Pointer(&c)), 0, 0)
	if errno != 0 || c.op != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return ""
	}
	memory := func(arg int) []byte {
		data := make([]byte, 256)
		n, _ := unix.PtracePeekData(thread, uintptr(c.args[arg]), data) // it may end sooner
		return data[:n]
	}
	if change, ok := changes[c.number]; ok {
		return change.verb + " " + unix.ByteSliceToString(memory(change.arg))
	}
	switch c.number {
	case unix.SYS_OPENAT:
		if c.args[2]&unix.O_CREAT != 0 {
			return "create " + unix.ByteSliceToString(memory(1))
		}
	case unix.SYS_FSYNC:
		name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, c.args[0]))
		return "sync " + name
	case unix.SYS_WRITE:
		if match := serviceMethod.FindSubmatch(memory(1)); match != nil {
			return "systemd " + string(match[1])
		}
	}
	return ""
}
