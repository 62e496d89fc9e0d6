package facts

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// FileSystem is the one that holds a path, or will.
type FileSystem struct {
	Size, Free uint64
	NoExec     bool
	// Type is set for those that a node cannot simply use: overlay, tmpfs, nfs, cifs.
	Type   string
	Device string // MAJOR:MINOR
}

// worthMentioning is the least unused space that could mend a small disk.
const worthMentioning = 1 << 30

// PendingMounts returns the mount points that fstab names and that are not mounted.
func (h *Host) PendingMounts() (points []string) {
	for _, row := range Rows(h.Text("/etc/fstab")) {
		if len(row) < 4 || !path.IsAbs(row[1]) || slices.Contains(strings.Split(row[3], ","), "noauto") {
			continue
		}
		if point := path.Clean(strings.ReplaceAll(row[1], `\040`, " ")); h.MountOf(point) != h.resolve(point) {
			points = append(points, point)
		}
	}
	return points
}

// UnusedSpace describes the room that the host has and a file system does not use.
func (h *Host) UnusedSpace(fs FileSystem) (found []string) {
	used := map[string]bool{}
	for _, mount := range Rows(h.Text("/proc/self/mountinfo")) {
		used[mount[2]], used[mount[len(mount)-2]] = true, true // btrfs shows its device only by name
	}
	for _, row := range Rows(h.Text("/proc/swaps")) {
		used[row[0]] = true
	}
	inUse := func(dir string) bool {
		return used[h.Text(dir+"/dev")] || used["/dev/"+path.Base(dir)] || len(h.Root.List(dir+"/holders", "*")) > 0
	}

	for _, disk := range h.Root.List("/sys/block", "[svh]d*", "xvd*", "nvme*", "mmcblk*") {
		size, partitions := h.sectors(disk+"/size"), h.Root.List(disk, path.Base(disk)+"*")
		parts := append([]string{disk}, partitions...)
		if size >= worthMentioning && h.Text(disk+"/ro") != "1" && !slices.ContainsFunc(parts, inUse) {
			found = append(found, fmt.Sprintf("/dev/%s (%s) is not mounted", path.Base(disk), humanize.IBytes(size)))
		}
		var end uint64
		for _, partition := range partitions {
			end = max(end, h.sectors(partition+"/start")+h.sectors(partition+"/size"))
		}
		for _, part := range parts {
			switch own := h.sectors(part + "/size"); {
			case h.Text(part+"/dev") != fs.Device:
			case part != disk && size > end+worthMentioning:
				found = append(found, fmt.Sprintf("/dev/%s has not grown into the last %s of its disk", path.Base(part), humanize.IBytes(size-end)))
			case own > fs.Size+fs.Size/10+worthMentioning:
				found = append(found, fmt.Sprintf("the file system has not grown to the %s of /dev/%s", humanize.IBytes(own), path.Base(part)))
			}
		}
	}
	return found
}

func (h *Host) sectors(name string) (bytes uint64) {
	count, _ := strconv.ParseUint(h.Text(name), 10, 64)
	return count * 512 // whatever the device's own sector size
}

// SizeOf adds up the files in a directory, without those that it only links to.
func (h *Host) SizeOf(dir string) (size uint64) {
	_ = filepath.WalkDir(h.Root.Path(dir), func(_ string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += uint64(info.Size())
			}
		}
		return nil // what cannot be read is not counted
	})
	return size
}
