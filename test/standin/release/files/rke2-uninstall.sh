#!/bin/sh
# Remove RKE2 and all its data.
prefix=/usr/local
"$prefix/bin/rke2-killall.sh"
systemctl disable rke2-server.service rke2-agent.service
rm -rf "${RKE2_DATA_DIR:-/var/lib/rancher/rke2}" /etc/rancher/rke2 /etc/rancher/node /var/lib/kubelet \
	/etc/systemd/system/rke2-*.service "$prefix"/lib/systemd/system/rke2-* "$prefix/share/rke2" "$prefix"/bin/rke2*
systemctl daemon-reload
