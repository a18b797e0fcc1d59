#!/usr/bin/env bash
# container.sh DISK SHARED LOWER_DIRS MAC SYSTEMD_ARGUMENT...: one host of the lab, as a container with systemd as PID 1.
# DISK keeps what the host writes, from one boot to the next. SHARED holds the folders that the controller exports.
# LAB_STATE_DISK may name a file, which the host gets as the block device of a state disk.
set -euo pipefail
disk=$1 shared=$2 layers=$3 mac=$4
root=$disk/root

if (($$ != 1)); then
  mkdir -p "$disk"/{upper,work,root} "$shared"/{home,opt/apps}
  group=$(mktemp -d "$LAB_CGROUP/host.XXXXXX")
  chmod 755 "$group"
  echo $$ >"$group/cgroup.procs"
  exec 9</proc/self/ns/net
  if [[ -n ${LAB_STATE_DISK:-} ]]; then
    attach() { losetup --find --nooverlap --show "$LAB_STATE_DISK"; }
    # The last boot's device may go between losetup's finding it and opening it.
    LAB_DEVICE=$(attach || { sleep 1 && attach; })
    export LAB_DEVICE
    # A device that is detached while it is open goes when its last user does, however the lab ends.
    exec 8<"$LAB_DEVICE"
    losetup --detach "$LAB_DEVICE"
  fi
  # Slurm takes a node for freshly booted only if its uptime says so.
  exec unshare --mount --pid --uts --ipc --cgroup --net --time "--boottime=-$(cut -d. -f1 /proc/uptime)" \
    --propagation unchanged --fork --kill-child "$0" "$@"
fi

mount -t overlay overlay -o "lowerdir=$layers,upperdir=$disk/upper,workdir=$disk/work" "$root"
mount -t proc proc "$root/proc"
# The other end of the last boot's link may not have gone yet, so the name is never the same.
link=v$SRANDOM
ip link add eth0 address "$mac" gso_max_segs 1 type veth peer name "$link" netns /proc/self/fd/9
nsenter --net=/proc/self/fd/9 ip link set "$link" master br0 up
exec 9<&-

# The machine's kernel settings and devices stay out of the host's reach.
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
mount -t tmpfs -o mode=755 run "$root/run"
mount -t tmpfs -o mode=755 dev "$root/dev"
mkdir "$root"/dev/{pts,shm} "$root/run/shared"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev/"
ln -s pts/ptmx "$root/dev/ptmx"
ln -s /proc/self/fd "$root/dev/fd"

mount --rbind "$shared" "$root/run/shared"
if [[ -n ${LAB_DEVICE:-} ]]; then
  mkdir -p "$root/dev/disk/by-id"
  cp -a "$LAB_DEVICE" "$root/dev/disk/by-id/google-slurmburst-state"
  # Here the folders must be plain ones of the boot disk. exportfs shows them to the other hosts.
  if [[ -e $disk/is-lent ]]; then cp -a "$shared/." "$root/" && rm "$disk/is-lent"; fi
else
  mount --make-rslave "$root/run/shared"
fi
if [[ $disk == *-controller && -z ${LAB_DEVICE:-} ]]; then
  touch "$disk/is-lent"
  # Ganesha cannot export an overlay.
  for folder in home opt/apps; do mount --mkdir --bind "$shared/$folder" "$root/$folder"; done
fi

cd "$root"
pivot_root . mnt
mount --make-rprivate /mnt
umount --lazy /mnt
exec setpriv --bounding-set -sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog,-mknod,-audit_control,-audit_read \
  env -i container=lab /sbin/init "${@:5}"
