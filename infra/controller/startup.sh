#!/bin/bash
# The controller VM's startup script. It runs at every boot, and does only what is not yet done.
# startup.ts puts the settings, accounting.sh and state-disk.sh above this comment.
set -euo pipefail
: "${CLUSTER:?}" "${PROJECT:?}" "${UNIVERSE_DOMAIN:?}" "${CONFIG_LOCATION:?}" "${TARBALL_URL:?}" "${AUTH:?}" "${KEY_URL:?}"
: "${CONTROL_HOST:?}" "${CONTROL_PORT:?}" "${LOG_DIR:?}" "${NODE_RANGES:?}"

PREFIX=/opt/slurmburst
STATE_DIR=/var/spool/slurm/state
NODE_RELEASES=${NODE_MIRROR:-https://nodejs.org/dist}/latest-v24.x
METADATA=http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1
# Ten minutes in all: new grants take some minutes to hold, and slurmsync must first publish the nodesets' hardware.
RETRY_ATTEMPTS=40
RETRY_SECONDS=15

has() { command -v "$1" >/dev/null 2>&1; }
say() { echo "slurmburst: $*" >&2; }

retry() {
  local attempt
  for ((attempt = 1; attempt < RETRY_ATTEMPTS; attempt++)); do
    "$@" && return
    sleep "$RETRY_SECONDS"
  done
  "$@"
}

# Runs a step that the controller can do without, and notes its failure. Not `step || ...`, which would turn off
# `set -e` inside the step.
attempt() {
  "$1" &
  wait $! || FAILED_STEPS+=" $1"
}

json_field() { node -p 'JSON.parse(fs.readFileSync(0))'"$1"; }

# fetch_google URL FILE
fetch_google() {
  local token
  token=$(curl -fsS -m 20 --noproxy '*' -H Metadata-Flavor:Google \
    "$METADATA/instance/service-accounts/default/token" | json_field .access_token) &&
    curl -fsS -m 120 -H @- -o "$2" "$1" <<<"Authorization: Bearer $token"
}

install_slurm() {
  local packages=()
  [[ $AUTH != munge ]] || has munged || packages+=(munge)
  has slurmctld && has exportfs && ((${#packages[@]} == 0)) && return
  if has apt-get; then
    has slurmctld || packages+=(slurmctld slurm-client)
    retry apt-get update
    DEBIAN_FRONTEND=noninteractive retry apt-get install --yes nfs-kernel-server "${packages[@]}"
  else
    if ! has slurmctld; then
      retry dnf install --assumeyes epel-release
      crb enable
      packages+=(slurm slurm-slurmctld)
    fi
    retry dnf install --assumeyes nfs-utils "${packages[@]}"
  fi
}

install_node() {
  [[ -x $PREFIX/node/bin/node ]] && return
  local architecture=x64 line
  [[ $(uname -m) == aarch64 ]] && architecture=arm64
  retry curl -fsS -m 60 -o sums "$NODE_RELEASES/SHASUMS256.txt"
  line=$(grep -- "-linux-$architecture.tar.gz\$" sums)
  retry curl -fsS -m 300 -O "$NODE_RELEASES/${line##* }"
  sha256sum --check <<<"$line"
  mkdir -p "$PREFIX/node.draft"
  tar --extract --no-same-owner --strip-components=1 --file "${line##* }" --directory "$PREFIX/node.draft"
  mv -T "$PREFIX/node.draft" "$PREFIX/node"
}

# sudo and cron drop what /etc/profile.d sets. The command would then ask another universe's Google, and `controller
# install` would take another slurm.conf.
print_launcher() {
  echo '#!/bin/sh'
  # shellcheck disable=SC2016 # The launcher expands the variable.
  printf '[ -n "$%s" ] || export %s=%q\n' SLURMBURST_UNIVERSE_DOMAIN{,} "$UNIVERSE_DOMAIN" SLURM_CONF{,} "$SLURM_CONF"
  printf 'exec %q %q "$@"\n' "$PREFIX/node/bin/node" "$PREFIX/bin/slurmburst"
}

install_slurmburst() {
  # The address holds the tarball's hash.
  [[ $(cat "$PREFIX/installed-from" 2>/dev/null) == "$TARBALL_URL" ]] && return
  retry fetch_google "$TARBALL_URL" slurmburst.tgz
  retry npm install --global --prefix "$PREFIX" --cache npm-cache --ignore-scripts --no-audit --no-fund \
    ${NPM_REGISTRY:+"--registry=$NPM_REGISTRY"} ./slurmburst.tgz
  print_launcher >/usr/bin/slurmburst
  chmod 755 /usr/bin/slurmburst
  printf 'export SLURMBURST_CONFIG=%q SLURMBURST_UNIVERSE_DOMAIN=%q SLURM_CONF=%q\n' \
    "$CONFIG_LOCATION" "$UNIVERSE_DOMAIN" "$SLURM_CONF" >/etc/profile.d/slurmburst.sh
  echo "$TARBALL_URL" >"$PREFIX/installed-from"
}

# Slurm's releases are numbered by year and month.
slurm_is_at_least() {
  local version
  version=$(SLURM_CONF=/dev/null slurmctld -V)
  printf '%s\n' "$1" "${version##* }" | sort --check=quiet --version-sort
}

install_key() {
  retry fetch_google "$KEY_URL" secret.json
  json_field .payload.data <secret.json | base64 --decode >key
  if [[ $AUTH == slurm ]]; then
    slurm_is_at_least 23.11 || { say "enable_slurm_auth needs an image with Slurm 23.11 or later" && exit 1; }
    install --compare -D -o slurm -g slurm -m 600 key "${SLURM_CONF%/*}/slurm.key"
    return
  fi
  if ! cmp -s key /etc/munge/munge.key; then
    install -o munge -g munge -m 400 key /etc/munge/munge.key
    systemctl restart munge
  fi
  systemctl enable --now munge
}

export_folders() {
  local folder range
  mkdir -p /opt/apps /etc/exports.d
  for folder in /home /opt/apps; do
    for range in $NODE_RANGES; do echo "$folder $range(rw,no_subtree_check,no_root_squash)"; done
  done >/etc/exports.d/slurmburst.exports
  if systemctl is-active --quiet firewalld; then
    for range in $NODE_RANGES; do firewall-cmd --zone=trusted --add-source="$range"; done
  fi
  systemctl unmask --runtime nfs-server
  systemctl enable --now nfs-server
  exportfs -ra
}

is_set_up() {
  [[ -e $PREFIX/slurm-conf-done ]] || grep -qsiE "^\\s*ClusterName\\s*=\\s*\"?$CLUSTER\"?\\s*(#|\$)" "$SLURM_CONF"
}

# Written once. From then on these files are the administrator's.
write_slurm_conf() {
  local dir=${SLURM_CONF%/*}
  is_set_up && return
  mkdir -p "$dir"
  echo "include cloud_gres.conf" >"$dir/gres.conf"
  echo "include cloud_topology.conf" >"$dir/topology.conf"
  printf '%s\n' ConstrainCores=yes ConstrainRAMSpace=yes ConstrainDevices=yes >"$dir/cgroup.conf"
  cat >"$SLURM_CONF" <<CONF
ClusterName=$CLUSTER
SlurmctldHost=$CONTROL_HOST
SlurmctldPort=$CONTROL_PORT
SlurmUser=slurm
AuthType=auth/$AUTH
CredType=cred/$AUTH
StateSaveLocation=$STATE_DIR
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
SlurmctldLogFile="$LOG_DIR/slurmctld.log"
SlurmdLogFile="$LOG_DIR/slurmd.log"
ProctrackType=proctrack/cgroup
TaskPlugin=task/affinity,task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
CONF
  # Only a new cluster gets this, since a change of it breaks the steps that are running.
  [[ -z ${ACCOUNTING:-} ]] || echo JobAcctGatherType=jobacct_gather/cgroup >>"$SLURM_CONF"
}

# In shadow mode there is no cloud.conf yet. A second include would define each node twice, and stop slurmctld.
include_cloud_conf() {
  [[ -e ${SLURM_CONF%/*}/cloud.conf && ! -e $PREFIX/slurm-conf-done ]] || return 0
  grep -qiE '^\s*include\s+(\S*/)?cloud\.conf' "$SLURM_CONF" || echo "include cloud.conf" >>"$SLURM_CONF"
  touch "$PREFIX/slurm-conf-done"
}

start_slurm() {
  local type=simple flag=-D
  # With --systemd, a reconfigure that fails leaves the old slurmctld running.
  if slurm_is_at_least 23.11; then type=notify flag=--systemd; fi
  install -d -o slurm -g slurm "${STATE_DIR%/*}" "$STATE_DIR" "$LOG_DIR"
  write_slurm_conf
  retry slurmburst controller install --config "$CONFIG_LOCATION"
  include_cloud_conf
  note_conf_on_state_disk
  # Images and distributions differ in their units, or have none.
  cat >/etc/systemd/system/slurmctld.service <<UNIT
[Unit]
Description=Slurm controller
Wants=network-online.target
After=network-online.target munge.service slurmdbd.service

[Service]
Type=$type
User=slurm
RuntimeDirectory=slurmctld
Environment=SLURM_CONF=$SLURM_CONF
ExecStart=$(command -v slurmctld) $flag
Restart=on-failure
LimitNOFILE=65536
TasksMax=infinity

[Install]
WantedBy=multi-user.target
UNIT
  systemctl daemon-reload
  attempt set_up_accounting
  systemctl enable --now slurmctld
  attempt spread_accounting
  retry slurmburst controller install --config "$CONFIG_LOCATION" --start
}

main() {
  export PATH=$PREFIX/node/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
  export SLURMBURST_PROJECT=$PROJECT SLURMBURST_UNIVERSE_DOMAIN=$UNIVERSE_DOMAIN
  # Slurm's daemons must be able to read what is installed here.
  umask 022
  WORK_DIR=$(mktemp -d)
  trap 'rm -rf "$WORK_DIR"' EXIT
  cd "$WORK_DIR"
  FAILED_STEPS=
  # Where this build's commands look for it.
  export SLURM_CONF=/etc/slurm/slurm.conf
  if [[ $(command -v slurmctld) == /usr/local/* ]]; then SLURM_CONF=/usr/local/etc/slurm/slurm.conf; fi
  silence_nfs
  install_slurm
  attempt install_accounting
  install_node
  install_slurmburst
  getent passwd slurm >/dev/null || useradd --system --user-group slurm
  attempt set_up_state_disk
  # Only a controller whose state is still on its boot disk can do without the other.
  if [[ $FAILED_STEPS == *state_disk* ]] && { uses_state_disk || ! is_set_up; }; then exit 1; fi
  install_key
  export_folders
  start_slurm
  for script in /slurm/custom_scripts/controller.d/*; do
    if [[ -x $script ]]; then "$script"; fi
  done
  if [[ -n $FAILED_STEPS ]]; then
    say "slurmctld runs, but these steps failed:$FAILED_STEPS. Mend the cause above, and run this script again"
    exit 1
  fi
  echo "slurmburst: the controller is ready"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main; fi
