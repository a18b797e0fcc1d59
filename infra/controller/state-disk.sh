# shellcheck shell=bash
# The part of the controller's startup script that keeps the cluster's state on a disk of its own. STATE_DEVICE is empty
# unless the configuration asks for one. Each folder of state is a bind mount from the cluster's folder on that disk.

STATE_MOUNT=/mnt/state
UNITS=/etc/systemd/system
# Whatever writes to the folders of state, in the order in which it is stopped.
STATE_USERS=(slurmburst-agent slurmctld slurmdbd mariadb nfs-server nfsdcld)
# This reaches past the first spare superblock of ext4, so a file system whose start was wiped still counts as data.
BLANK_BYTES=$((256 << 20))

# A line for each: its name on the disk, and its place. nfsdcld lists the clients that may reclaim their locks.
state_folders() {
  printf '%s %s\n' home /home apps /opt/apps spool "${STATE_DIR%/*}" mysql /var/lib/mysql conf "${SLURM_CONF%/*}" \
    nfsdcld /var/lib/nfs/nfsdcld
}

mount_unit_of() { systemd-escape --path --suffix=mount "$1"; }

# Whether this boot disk has handed its state over.
uses_state_disk() { [[ -e $UNITS/slurmctld.service.d/state-disk.conf ]]; }

# add_mount SOURCE PLACE TYPE OPTIONS. Without the assertion, systemd would make a source that a wrong disk lacks.
add_mount() {
  printf '%s\n' '[Unit]' Before=systemd-user-sessions.service "AssertPathExists=$1" '[Mount]' "What=$1" "Where=$2" \
    "Type=$3" "Options=$4,nofail" '[Install]' WantedBy=multi-user.target >"$UNITS/$(mount_unit_of "$2")"
}

# An NFS server that answers before it has its exports tells the nodes that their open files are gone. One that is
# silent makes them wait. Debian starts the server when it installs it.
silence_nfs() {
  [[ -z $STATE_DEVICE ]] || is_set_up || systemctl mask --runtime --now nfs-server
}

format_if_blank() {
  local type
  type=$(blkid --probe --output value --match-tag TYPE "$STATE_DEVICE" || true)
  [[ $type != ext4 ]] || return 0
  if uses_state_disk; then
    say "$STATE_DEVICE is not the disk that holds this controller's state. Attach that disk again"
    return 1
  fi
  if [[ -n $(wipefs --no-act "$STATE_DEVICE") ]] || ! cmp -s -n "$BLANK_BYTES" "$STATE_DEVICE" /dev/zero; then
    say "$STATE_DEVICE holds data that is no ext4 file system${type:+ but $type}, and was left alone. Attach another disk"
    return 1
  fi
  mkfs.ext4 -q -m 1 "$STATE_DEVICE"
}

mount_state_disk() {
  retry test -e "$STATE_DEVICE" || { say "the state disk is not attached as $STATE_DEVICE" && return 1; }
  format_if_blank
  add_mount "$STATE_DEVICE" "$STATE_MOUNT" ext4 discard
  systemctl daemon-reload
  systemctl start "$(mount_unit_of "$STATE_MOUNT")"
  resize2fs "$STATE_DEVICE" >resized 2>&1 || say "the state disk's file system did not grow: $(cat resized)"
}

# A move gives each file another NFS handle, and a program that has a file open would go on writing to the old copy.
refuse_if_in_use() {
  local nodes processes
  nodes=$(RETRY_ATTEMPTS=4 retry sinfo --all --noheader --Node --format='%N %T')
  nodes=$(awk '$2 !~ /~$/ && !seen[$1]++ && ++count <= 10 { printf " %s", $1 }' <<<"$nodes")
  processes=$(find /proc/[0-9]*/{cwd,fd} -maxdepth 1 \( -lname '/home/*' -o -lname '/opt/apps/*' \) 2>/dev/null |
    awk -F/ '!seen[$3]++ && ++count <= 10 { printf " %s", $3 }' || true)
  [[ -n $nodes$processes ]] || return 0
  say "the state stays on the boot disk while it is in use.${nodes:+ Power down these nodes:$nodes.}${processes:+ End these processes:$processes.}"
  return 1
}

# The cluster's folder gets its name only when it is whole. The originals stay, under the mounts.
copy_state() {
  local draft=$STATE_MOUNT/slurmburst-draft name place
  rm -rf "$draft"
  mkdir -p "$draft"
  while read -r name place; do
    mkdir -p "$place"
    if [[ -L $place ]] || findmnt --list --noheadings --output TARGET | grep -E "^$place(/|\$)" >/dev/null; then
      say "$place is a link or has a mount of the site's, and stays where it is"
    else
      cp --archive --no-target-directory "$place" "$draft/$name"
    fi
  done < <(state_folders)
  sync --file-system "$draft"
  mv -T "$draft" "$STATE_MOUNT/$CLUSTER"
  sync "$STATE_MOUNT"
}

# Adds the people of the earlier controller's passwd, group and shadow, so that their files and jobs have an owner.
restore_accounts() {
  local file
  [[ -e $1/shadow ]] || return 0
  for file in group passwd; do
    awk -F: 'NR == FNR { idOf[$1] = $3; taken[$3]; next }
      $3 < 1000 || $3 >= 60000 || ($1 in idOf && idOf[$1] == $3) { next }
      $1 in idOf || $3 in taken { print "slurmburst: " $1 " (" $3 ") clashes with " ARGV[1] >"/dev/stderr"; next }
      { print }' "/etc/$file" "$1/$file" >added
    cat added >>"/etc/$file"
  done
  awk -F: 'FILENAME == "added" { added[$1]; next } $1 in added' added "$1/shadow" >>/etc/shadow
  grpconv
}

keep_accounts() {
  # One change of accounts writes several files, so the copy goes on until none differs.
  cat >"$PREFIX/save-accounts" <<SCRIPT
#!/bin/sh -e
mkdir -p -m 700 $1 && cd $1
until cmp -s /etc/passwd passwd && cmp -s /etc/group group && cmp -s /etc/shadow shadow; do
  for file in passwd group shadow; do cp /etc/\$file draft && sync draft && mv draft \$file; done
  sleep 1
done
SCRIPT
  chmod 755 "$PREFIX/save-accounts"
  "$PREFIX/save-accounts"
  printf '%s\n' '[Unit]' "RequiresMountsFor=$1" StartLimitIntervalSec=0 '[Service]' Type=oneshot \
    "ExecStart=$PREFIX/save-accounts" >"$UNITS/slurmburst-accounts.service"
  printf '%s\n' '[Path]' PathChanged=/etc/{passwd,group,shadow} '[Install]' WantedBy=multi-user.target \
    >"$UNITS/slurmburst-accounts.path"
}

# Another image may give the daemons' users other ids.
restore_owners() {
  local conf=${SLURM_CONF%/*} old
  old=$(stat --format=%u "$STATE_DIR" 2>/dev/null || true)
  if [[ -n $old && $old != "$(id -u slurm)" ]]; then
    # The hooks' settings hold the id. They are written again before slurmctld starts.
    rm -f "$conf/slurmburst.json"
    chown -R --from="$old" slurm: "$conf" "${STATE_DIR%/*}"
  fi
  if getent passwd mysql >/dev/null && [[ $(stat --format=%U /var/lib/mysql) != mysql ]]; then chown -R mysql: /var/lib/mysql; fi
}

# Makes the mounts, and lets nothing start without them, as it would then run on the boot disk's old copy.
bind_state() {
  local name place places=() unit
  while read -r name place; do
    [[ -d $1/$name ]] || continue
    add_mount "$1/$name" "$place" none bind
    places+=("$place")
  done < <(state_folders)
  for unit in "${STATE_USERS[@]}"; do
    mkdir -p "$UNITS/$unit.service.d"
    printf '%s\n' '[Unit]' "RequiresMountsFor=${places[*]}" >"$UNITS/$unit.service.d/state-disk.conf"
  done
  systemctl daemon-reload
  for place in "${places[@]}"; do systemctl enable --quiet --now "$(mount_unit_of "$place")"; done
}

stop_state_users() {
  local unit
  STOPPED=()
  # However this ends, what ran before runs again. It does so on the disk only if the mounts were made.
  trap 'rm -f /run/nologin; ((${#STOPPED[@]} == 0)) || systemctl start --no-block "${STOPPED[@]}"' EXIT
  echo "The cluster's state is being moved to another disk." >/run/nologin
  for unit in "${STATE_USERS[@]}"; do
    [[ $(systemctl is-active "$unit") == activ* ]] || continue
    systemctl stop "$unit"
    # A new controller starts its services later, when they have their settings.
    ! is_set_up || STOPPED+=("$unit")
  done
}

# It runs in a subshell of its own, for the trap above.
set_up_state_disk() {
  [[ -n $STATE_DEVICE ]] || return 0
  local kept=$STATE_MOUNT/$CLUSTER
  mount_state_disk
  if [[ ! -d $kept ]]; then
    if uses_state_disk || [[ -n $(find "$STATE_MOUNT" -mindepth 1 -maxdepth 1 ! -name lost+found ! -name slurmburst-draft) ]]; then
      say "the disk at $STATE_MOUNT has no folder $CLUSTER, so it is not this cluster's. Attach the right disk"
      return 1
    fi
    ! is_set_up || refuse_if_in_use
    stop_state_users
    copy_state
  elif ! uses_state_disk; then
    if is_set_up; then
      say "both the boot disk and $kept hold the cluster's state. Remove that folder to keep the boot disk's, or make the boot disk anew"
      return 1
    fi
    stop_state_users
    restore_accounts "$kept/accounts"
  fi
  bind_state "$kept"
  [[ ! -e $kept/slurm-conf-done ]] || touch "$PREFIX/slurm-conf-done"
  restore_owners
  keep_accounts "$kept/accounts"
  systemctl enable --quiet --now slurmburst-accounts.path
}

# Tells the next controller that the slurm.conf on the disk is the administrator's.
note_conf_on_state_disk() {
  if uses_state_disk && [[ -e $PREFIX/slurm-conf-done ]]; then touch "$STATE_MOUNT/$CLUSTER/slurm-conf-done"; fi
}
