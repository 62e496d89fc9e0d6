package report

import (
	"strings"

	"golang.org/x/sys/unix"
)

// Console writes one redacted line to the system console, which a cloud's log
// view shows. It never blocks: a serial line with nobody on it would hold the
// boot for ever. A host without a console is no error.
func (o *Output) Console(line string) {
	fd, err := unix.Open("/dev/console", unix.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	_, _ = unix.Write(fd, []byte("rkeboot: "+strings.Join(strings.Fields(o.Redact(line)), " ")+"\n"))
	_ = unix.Close(fd)
}
