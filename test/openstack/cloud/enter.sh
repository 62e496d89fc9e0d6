# Runs services.sh in a throwaway copy of a root file system: enter.sh ROOTFS
# Start it in new mount, PID and network namespaces; nothing outlives them.
set -eu
here=$(realpath "$(dirname "$0")")
mount -t tmpfs tmpfs /run
mkdir /run/upper /run/work /run/root
mount -t overlay -o "lowerdir=$1,upperdir=/run/upper,workdir=/run/work" overlay /run/root
mount -t proc proc /run/root/proc
mount -t tmpfs tmpfs /run/root/dev/shm
cp -r "$here" /run/root/cloud
exec env -i PATH=/usr/sbin:/usr/bin chroot /run/root sh /cloud/services.sh
