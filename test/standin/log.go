package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

func logf(level, format string, args ...any) {
	fmt.Fprintln(os.Stderr, wire.Line(level, fmt.Sprintf(format, args...)))
}

func infof(format string, args ...any)  { logf("info", format, args...) }
func warnf(format string, args ...any)  { logf("warning", format, args...) }
func errorf(format string, args ...any) { logf("error", format, args...) }

func fatalf(format string, args ...any) {
	logf("fatal", format, args...)
	os.Exit(1)
}

// check and must end the program as upstream does on an error that it does not expect.
func check(err error) {
	if err != nil {
		fatalf("%v", err)
	}
}

func must[V any](value V, err error) V {
	check(err)
	return value
}

// retry tries for ever, and logs each failure in the format.
func retry(level, format string, try func() error) {
	for err := try(); err != nil; err = try() {
		logf(level, format, err)
		time.Sleep(retryPause)
	}
}

// stuck never returns, and keeps saying why.
func stuck(say func()) {
	for {
		say()
		time.Sleep(2 * retryPause)
	}
}

// kubeletLog writes a line in klog's format. K3s runs the kubelet in its own process, RKE2 beside it.
func (n *node) kubeletLog(severity, format string, args ...any) {
	line := fmt.Sprintf("%s%s %7d kubelet.go:1] %s",
		severity, time.Now().Format("0102 15:04:05.000000"), os.Getpid(), fmt.Sprintf(format, args...))
	if n.isRKE2() {
		appendLines(n.data(kubeletLogFile), line)
	} else {
		fmt.Fprintln(os.Stderr, line)
	}
}

const (
	kubeletLogFile    = "agent/logs/kubelet.log"
	containerdLogFile = "agent/containerd/containerd.log"
)

func openLog(path string) *os.File {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	return must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
}

func appendLines(path string, lines ...string) {
	if len(lines) == 0 {
		return
	}
	file := openLog(path)
	must(file.WriteString(strings.Join(lines, "\n") + "\n"))
	check(file.Close())
}
