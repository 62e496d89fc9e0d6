package facts

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

var fileSystemTypes = map[uint32]string{
	unix.OVERLAYFS_SUPER_MAGIC: "overlay", unix.TMPFS_MAGIC: "tmpfs",
	unix.NFS_SUPER_MAGIC: "nfs", unix.CIFS_SUPER_MAGIC: "cifs", unix.SMB2_SUPER_MAGIC: "cifs",
}

// FileSystem describes the one that holds name, or will. It reads no mount table.
func (h *Host) FileSystem(name string) (FileSystem, error) {
	nearest := h.Root.Path(h.Root.Nearest(name))
	var fs unix.Statfs_t
	var stat unix.Stat_t
	err := unix.Statfs(nearest, &fs)
	if err == nil {
		err = unix.Stat(nearest, &stat)
	}
	return FileSystem{
		Size:   fs.Blocks * uint64(fs.Bsize),
		Free:   fs.Bavail * uint64(fs.Bsize),
		NoExec: fs.Flags&unix.ST_NOEXEC != 0,
		Type:   fileSystemTypes[uint32(fs.Type)],
		Device: fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev)),
	}, err
}

// SyncTime returns the median time for a small write to reach the disk that
// holds name. Its file never has a name, so nothing is left even after a crash.
func (h *Host) SyncTime(name string) (time.Duration, error) {
	const writes, enough = 5, 100 * time.Millisecond
	file, err := os.OpenFile(h.Root.Path(h.Root.Nearest(name)), os.O_WRONLY|unix.O_TMPFILE|unix.O_DSYNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var times []time.Duration
	for began := time.Now(); len(times) < writes && time.Since(began) < enough; {
		start := time.Now()
		if _, err := file.WriteAt(make([]byte, 4096), 0); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[(len(times)-1)/2], nil
}

// ClockSynced reports whether something keeps the kernel's clock right.
func ClockSynced() bool {
	state, err := unix.Adjtimex(&unix.Timex{}) // with no mode set, it only reads
	return err == nil && state != unix.TIME_ERROR
}
