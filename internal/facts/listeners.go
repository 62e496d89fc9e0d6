package facts

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// Listener is a TCP socket that waits for connections.
type Listener struct {
	IP    net.IP
	Port  int
	inode uint64
}

// Listeners returns the host's listening TCP sockets.
func (h *Host) Listeners() (listeners []Listener, err error) {
	proc, err := procfs.NewFS(h.Root.Path("/proc"))
	if err != nil {
		return nil, err
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // its successor needs a module that trimmed kernels lack
	v6, _ := proc.NetTCP6()  //nolint:staticcheck // likewise; absent where IPv6 is off
	for _, socket := range slices.Concat(v4, v6) {
		if listening := uint64(10); socket.St == listening {
			listeners = append(listeners, Listener{socket.LocalAddr, int(socket.LocalPort), socket.Inode})
		}
	}
	return listeners, err
}

// Owner names the process that holds a listener, as far as this user can see.
func (h *Host) Owner(listener Listener) string {
	descriptors, _ := filepath.Glob(h.Root.Path("/proc") + "/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target == fmt.Sprintf("socket:[%d]", listener.inode) {
			process := filepath.Dir(filepath.Dir(descriptor))
			name, _ := os.ReadFile(filepath.Join(process, "comm"))
			return fmt.Sprintf("%s (pid %s)", strings.TrimSpace(string(name)), filepath.Base(process))
		}
	}
	return "another program"
}
