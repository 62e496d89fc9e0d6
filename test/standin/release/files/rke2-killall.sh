#!/bin/sh
# Stop RKE2 and its pods.
data=${RKE2_DATA_DIR:-/var/lib/rancher/rke2}
systemctl stop rke2-server.service rke2-agent.service
for process in /proc/[0-9]*; do
	case $(readlink "$process/exe") in
	"$data"/data/*/bin/containerd-shim*) kill -9 "${process#/proc/}" ;;
	esac
done
findmnt -rno TARGET | grep -E '^(/run/k3s|/var/lib/kubelet/pods|/run/netns/cni-)' | sort -r | xargs -r umount
for link in cni0 flannel.1 vxlan.calico cilium_vxlan cilium_net; do
	ip link delete "$link" 2>/dev/null
done
exit 0
