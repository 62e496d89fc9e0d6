#!/bin/sh
# Bakes the release in, then removes all that makes this machine one of a kind.
# The arguments go to `rkeboot bake`.
set -eu

cloud-init status --wait || [ $? = 2 ] # 2: done, with warnings

# Hardened systems mount /var/tmp noexec. bake replaces this with a copy that has no payload.
install -D /var/tmp/rkeboot /usr/local/bin/rkeboot
rm /var/tmp/rkeboot
/usr/local/bin/rkeboot bake --config /dev/shm/rkeboot/config.yaml "$@"

systemctl stop systemd-random-seed.service # or it saves a seed at shutdown
cloud-init clean --logs --seed
rm -f /etc/ssh/ssh_host_* /root/.ssh/authorized_keys "$(getent passwd "$SUDO_USER" | cut -d: -f6)/.ssh/authorized_keys" \
	/var/lib/systemd/random-seed /var/lib/systemd/credential.secret /var/lib/NetworkManager/secret_key /var/lib/dhcp/*.leases
journalctl --relinquish-var || true # older than systemd 243
rm -rf /var/log/journal/*

# As `cloud-init clean --machine-id`, which older releases lack.
echo uninitialized >/etc/machine-id
[ -L /var/lib/dbus/machine-id ] || rm -f /var/lib/dbus/machine-id

sync
fstrim --all || true # not every disk can
