#!/usr/bin/env bash
# Builds what the lab's hosts boot from, under .tools/hosts. Each part is built again only when what it is made of changes.
#   base       Debian 13 with systemd and Slurm: the root of a container, and of the suites that run on its Slurm
#   nss        a layer over base with libnss_slurm, which Google's images have and Debian does not package
#   qemu       a root that holds qemu and Debian's cloud kernel
#   disk.img   base, nss, the kernel's modules and guest/, as the boot disk of a qemu node
set -euo pipefail

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
ROOTS=$(readlink -f "$HERE/../../..")/.tools/hosts
SUITE=trixie
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
HOST_PACKAGES=(mmdebstrap iproute2 e2fsprogs openssl gcc libc6-dev)
BASE_PACKAGES=(systemd systemd-sysv dbus udev kmod curl ca-certificates iproute2 procps git netbase
  munge slurmctld slurmd slurm-client slurm-wlm-jwt-plugin nfs-kernel-server nfs-ganesha nfs-ganesha-vfs
  sackd slurmdbd mariadb-server e2fsprogs)
# Debian starts every daemon that it installs. An image for Slurm must not.
DISABLED_UNITS=(munge slurmctld slurmd sackd slurmdbd mariadb nfs-server nfs-ganesha nfs-blkmap)
QEMU_PACKAGES=(qemu-system-x86 linux-image-cloud-amd64)
DISK_SIZE=2G

say() { echo "hosts: $*" >&2; }
fail() { say "$*"; exit 1; }

quietly() {
  "$@" >"$ROOTS/build.log" 2>&1 9>&- && return
  tail -n 20 "$ROOTS/build.log" >&2
  fail "$1 failed; its last words are above."
}

install_host_tools() {
  dpkg --status "${HOST_PACKAGES[@]}" >/dev/null 2>&1 && return
  say "installing ${HOST_PACKAGES[*]} on this machine"
  # One unreachable source need not matter; the install says if it does.
  apt-get update >"$ROOTS/build.log" 2>&1 || true
  quietly apt-get install --yes --no-install-recommends "${HOST_PACKAGES[@]}"
}

# The mirror from which this machine gets its own release.
mirror() {
  local codename
  # shellcheck disable=SC1091
  codename=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
  # shellcheck disable=SC2016 # This is apt's field.
  apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $codename" 'Component: main' | sed -n 1p
}

# bootstrap VARIANT FOLDER PACKAGE...
bootstrap() {
  local IFS=,
  [[ -n $(mirror) ]] || fail "apt's sources name no Debian mirror."
  quietly mmdebstrap --variant="$1" --include="${*:3}" --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    "$SUITE" "$2" "deb $(mirror) $SUITE main"
}

build_base() {
  bootstrap minbase "$1" "${BASE_PACKAGES[@]}"
  quietly chroot "$1" systemctl disable "${DISABLED_UNITS[@]}"
  # An empty machine id is no "first boot", which would enable every unit again. The hosts have no name server.
  : >"$1/etc/machine-id"
  : >"$1/etc/resolv.conf"
  rm -f "$1/etc/hostname" "$1/etc/munge/munge.key"
}

# One file of Debian's source of Slurm, which needs only two definitions of all that `configure` would make.
build_nss() {
  local work=$ROOTS/nss.draft libraries=$1/usr/lib/x86_64-linux-gnu
  rm -rf "$work"
  mkdir -p "$work"/{lists/partial,none,slurm}
  for kind in deb deb-src; do echo "$kind [signed-by=$KEYRING] $(mirror) $SUITE main"; done >"$work/sources.list"
  local apt=(apt-get -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o "Dir::Etc::SourceList=$work/sources.list"
    -o "Dir::Etc::SourceParts=$work/none" -o APT::Default-Release= -o APT::Sandbox::User=root)
  quietly "${apt[@]}" update
  (cd "$work" && quietly "${apt[@]}" source --download-only slurm-wlm && quietly "${apt[@]}" download libslurm42t64)
  dpkg-deb --extract "$work"/libslurm*.deb "$1"
  tar --extract --strip-components=1 --directory "$work" --file "$work"/slurm-wlm_*.orig.tar.*z
  printf '#define %s 1\n' USE_ALIAS HAVE_STRLCPY >"$work/config.h"
  : >"$work/slurm/slurm_version.h"
  quietly gcc -shared -fPIC -O2 -I "$work" "$work/contribs/nss_slurm/libnss_slurm.c" "$libraries/libslurm.so.42" \
    -o "$libraries/libnss_slurm.so.2"
  rm -rf "$work"
}

build_qemu() {
  bootstrap extract "$1" "${QEMU_PACKAGES[@]}"
  ln -s "$(basename "$1"/boot/vmlinuz-*)" "$1/boot/vmlinuz"
  # Only an installed base-files would make these.
  ln -s usr/lib usr/lib64 "$1/"
}

build_disk() {
  local draft=$ROOTS/disk.draft
  rm -rf "$draft"
  cp -al "$ROOTS/base" "$draft"
  cp -a "$ROOTS/qemu/usr/lib/modules" "$draft/usr/lib/"
  # The draft's files are hard links into base, so none may be written through.
  cp -r --remove-destination "$ROOTS/nss/." "$HERE/guest/." "$draft/"
  quietly chroot "$draft" depmod "$(basename "$draft"/usr/lib/modules/*)"
  quietly mkfs.ext4 -q -d "$draft" "$1" "$DISK_SIZE"
  rm -rf "$draft"
}

# ensure NAME FUNCTION INPUTS: NAME.made holds a hash of the function and its inputs, and is written last.
ensure() {
  local target=$ROOTS/$1 stamp
  stamp=$({ declare -f "$2" bootstrap && echo "$SUITE $3"; } | sha256sum)
  [[ $(cat "$target.made" 2>/dev/null) != "$stamp" ]] || return 0
  say "building $1"
  rm -rf --one-file-system "$target.made" "$target"
  "$2" "$target"
  echo "$stamp" >"$target.made"
}

((EUID == 0)) || fail "the lab needs root."
[[ $(uname -m) == x86_64 ]] || fail "the lab runs on x86-64 only."
command -v apt-get >/dev/null || fail "the lab is built with apt, on Debian 12 or 13."
umask 022
mkdir -p "$ROOTS"
exec 9>"$ROOTS/build.lock"
flock 9
install_host_tools
ensure base build_base "${BASE_PACKAGES[*]} ${DISABLED_UNITS[*]}"
ensure nss build_nss "$(cat "$ROOTS/base.made")"
ensure qemu build_qemu "${QEMU_PACKAGES[*]}"
ensure disk.img build_disk "$(cat "$ROOTS"/{nss,qemu}.made && cd "$HERE/guest" && find . -type f -exec sha256sum {} + | sort)"
