// Command stopwatch runs a command and ends its standard error with a line of
// the nanoseconds that it took and its peak memory in KiB.
//
// Linux counts the peak of a process from that of the one that started it, so
// a large test program cannot measure its own children.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func main() {
	command := exec.Command(os.Args[1], os.Args[2:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	start := time.Now()
	err := command.Run()
	if command.ProcessState == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(127)
	}
	fmt.Fprintf(os.Stderr, "\n%d %d\n", time.Since(start), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	os.Exit(command.ProcessState.ExitCode())
}
