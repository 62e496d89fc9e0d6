# shellcheck shell=sh disable=SC2016
# Boots one machine: launch.sh DIR LAYERS NSPAWN-ARGUMENT...
# It runs in the machine's network namespace, and all that it starts dies with it.
set -eu
dir=$1 layers=$2
shift 2

# systemd in a container manages the cgroup that it starts in, so give it a new one.
scope=
if [ -d /run/systemd/system ]; then
	scope="systemd-run --quiet --scope --property=Delegate=yes"
else
	name=$(basename "$(dirname "$dir")")-$$
	for tree in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
		if [ -f "$tree/cgroup.procs" ]; then
			mkdir "$tree/$name"
			echo $$ >"$tree/$name/cgroup.procs"
		fi
	done
fi

# A volatile overlay never syncs, and refuses the work directory of an earlier one.
rm -rf "$dir/work"
mkdir -p "$dir/work" "$dir/root"
exec $scope unshare --pid --mount-proc --kill-child sh -euc '
	mount -t tmpfs tmpfs /run
	mount -t overlay -o "volatile,lowerdir=$1,upperdir=$0/upper,workdir=$0/work" overlay "$0/root"
	shift
	exec systemd-nspawn --directory="$0/root" --boot --quiet --register=no --keep-unit --console=read-only \
		--network-namespace-path=/proc/self/ns/net --resolv-conf=off --timezone=off --link-journal=no \
		--capability=CAP_NET_ADMIN --system-call-filter=bpf "$@"
' "$dir" "$layers" "$@"
