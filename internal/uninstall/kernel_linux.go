package uninstall

import (
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/host"
)

// detach unmounts a tree without waiting for its users or its server. A pod's
// view of a host directory shares that directory's mounts, so it is cut off
// first, or the host would lose them too.
func detach(mount string) error {
	_ = unix.Mount("", mount, "", unix.MS_REC|unix.MS_PRIVATE, "") // a dead NFS mount refuses this, and still has to go
	return unix.Unmount(mount, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

// deleteDevices deletes the network devices that match, and the pods' ends in them.
func deleteDevices(match func(name string) bool) error {
	links, err := netlink.LinkList()
	doomed := map[int]bool{}
	for _, link := range links {
		doomed[link.Attrs().Index] = match(link.Attrs().Name)
	}
	errs := []error{err}
	for _, link := range links {
		if doomed[link.Attrs().Index] || doomed[link.Attrs().MasterIndex] && link.Type() == "veth" {
			errs = append(errs, host.DeleteLink(link))
		}
	}
	return errors.Join(errs...)
}
