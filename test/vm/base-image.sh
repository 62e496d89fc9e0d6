#!/bin/sh
# Builds a small Debian cloud image, as root: base-image.sh OUTPUT.qcow2
set -eu
output=$1
work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

# In a mount namespace, so that an interrupted build leaves nothing mounted.
# shellcheck disable=SC2016 # the hook's $1 is mmdebstrap's
unshare --mount mmdebstrap --variant=minbase \
	--include=linux-image-cloud-amd64,systemd-sysv,udev,dbus,cloud-init,openssh-server,sudo,qemu-guest-agent,iproute2,iptables,apparmor,procps,e2fsprogs,zstd \
	--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
	--essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"
		echo MODULES=list >"$1/etc/initramfs-tools/conf.d/small"
		printf "%s\n" virtio_pci virtio_blk ata_piix sr_mod >"$1/etc/initramfs-tools/modules"' \
	bookworm "$root"

echo debian >"$root/etc/hostname"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
echo '/dev/vda2 / ext4 defaults 0 0' >"$root/etc/fstab"
: >"$root/etc/resolv.conf"

# Only disks as data sources, and only the modules that the tests need: emulation is slow.
cat >"$root/etc/cloud/cloud.cfg.d/99-test.cfg" <<-END
	datasource_list: [ConfigDrive, NoCloud]
	network: {config: disabled}
	ssh_genkeytypes: [ed25519]
	cloud_init_modules: [bootcmd, write-files, set_hostname, users-groups, ssh]
	cloud_config_modules: [runcmd]
	cloud_final_modules: [scripts-user, final-message]
END

# A test's VM gets its address by its MAC, and a gateway that nobody has. Packer's asks QEMU.
for n in 1 2 3; do
	printf '[Match]\nMACAddress=52:54:00:77:00:0%s\n[Network]\nAddress=10.77.0.%s/24\nGateway=10.77.0.254\nLinkLocalAddressing=no\n' \
		$n $n >"$root/etc/systemd/network/10-vm$n.network"
done
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\n' >"$root/etc/systemd/network/90-dhcp.network"
systemctl --root "$root" enable systemd-networkd.service
systemctl --root "$root" mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
	e2scrub_reap.service fstrim.timer networking.service apparmor.service getty@.service serial-getty@.service

# SYSLINUX on a FAT partition can be installed with no loop device.
disk=$work/disk
truncate --size=12G "$disk"
printf '1MiB,63MiB,6,*\n64MiB,,83\n' | sfdisk --quiet "$disk"
dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" conv=notrunc status=none
mkfs.fat -F 16 --offset=2048 "$disk" $((63 * 1024))
cat >"$work/syslinux.cfg" <<-END
	DEFAULT linux
	LABEL linux
	KERNEL vmlinuz
	APPEND initrd=initrd root=/dev/vda2 rw console=ttyS0 quiet mitigations=off cryptomgr.notests no_timer_check systemd.default_timeout_start_sec=900
END
mv "$root"/boot/vmlinuz-* "$work/vmlinuz"
mv "$root"/boot/initrd.img-* "$work/initrd"
mcopy -i "$disk@@1M" "$work/syslinux.cfg" "$work/vmlinuz" "$work/initrd" ::
syslinux --offset $((1024 * 1024)) --install "$disk"
mke2fs -q -t ext4 -E offset=$((64 * 1024 * 1024)),nodiscard,assume_storage_prezeroed=1 -d "$root" "$disk" $((12 * 1024 - 64))M

qemu-img convert -O qcow2 "$disk" "$work/image"
mv "$work/image" "$output"
