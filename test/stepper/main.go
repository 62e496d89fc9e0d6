//go:build linux

// Command stepper traces a program's system calls and numbers those that change
// a file or a service. Just before one of them it holds the calling thread and
// runs a script, so that a test can cause any fault at any step of the unmodified product.
//
//	stepper STEP SCRIPT PROGRAM [ARG...]
//
// The script finds the program's process id in $PID. Step 0 never comes.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

func main() {
	runtime.LockOSThread() // only the thread that attached may trace
	at, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	program := exec.Command(os.Args[3], os.Args[4:]...)
	program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
	program.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := program.Start(); err != nil {
		log.Fatal(err)
	}
	pid, count := program.Process.Pid, 0
	os.Exit(trace(pid, func(step string) {
		count++
		fmt.Fprintf(os.Stderr, "step %d: %s\n", count, step)
		if count == at {
			script := exec.Command("sh", "-c", os.Args[2])
			script.Env, script.Stderr = append(os.Environ(), "PID="+strconv.Itoa(pid)), os.Stderr
			_ = script.Run() // what it says is on stderr
		}
	}))
}

// trace follows the threads of pid until it ends, and returns its exit code as a shell would.
func trace(pid int, before func(step string)) int {
	const inSyscall = unix.SIGTRAP | 0x80
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL, nil)
		var deliver unix.Signal
		switch signal := status.StopSignal(); {
		case err != nil:
			log.Fatal(err)
		case thread == pid && status.Exited():
			return status.ExitStatus()
		case thread == pid && status.Signaled():
			return 128 + int(status.Signal())
		case signal == inSyscall:
			if step := stepAt(thread); step != "" {
				before(step)
			}
		case signal == unix.SIGTRAP || signal == unix.SIGSTOP: // the program's start, or a thread's
			_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
		default:
			deliver = signal
		}
		_ = unix.PtraceSyscall(thread, int(deliver)) // the thread may be gone
	}
}
