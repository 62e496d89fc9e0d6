package host

import (
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// DeleteLink deletes a network device, which may have gone with its peer already.
func DeleteLink(link netlink.Link) error {
	if err := netlink.LinkDel(link); !errors.Is(err, unix.ENODEV) {
		return err
	}
	return nil
}
