#!/usr/bin/env bash
# Boots a VM into Slurm, with bash, curl and coreutils. A VM fetches it as one object, and tpu.sh or health.sh if it needs them.
#   boot.sh           the key, network storage, custom scripts, and last slurmd
#   boot.sh login     a login node: the key, network storage, Slurm's configuration, and last the login scripts
#   boot.sh scripts --role controller|login|compute [--nodeset NAME] --bucket gs://BUCKET/FOLDER --dir DIR
#                     only fetches a role's custom scripts; with --run it also runs the role's own
#   boot.sh contained   the same steps, inside the container that a TPU's docker_image asks for
#   boot.sh watch       the unit that gets the node's jobs off a VM that is preempted or shut down
#   boot.sh late prolog|epilog   runs the scripts of a role that had none when the VM booted
#   boot.sh health job|interval  the health check after a job, or the unit that repeats it
set -euo pipefail
export LC_COLLATE=C

ROOT=${SLURMBURST_ROOT:-}
# By address, since a site's own DNS may not know the name.
METADATA=http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1
HERE=${0%/*}
LOG=$ROOT/var/log/slurmburst-boot.log
SLURM_DIR=/etc/slurm
# Slurm's own units read a daemon's options from the first, and Debian's from the second.
OPTION_DIRS=(/etc/sysconfig /etc/default)
# The scripts that Slurm runs.
JOB_ROLES=(prolog epilog task_prolog task_epilog)

# Four retries span 15 s: enough for a hiccup, and far from ResumeTimeout.
RETRIES=(--retry 4 --retry-connrefused)
REQUEST_SECONDS=60
# A new grant can take minutes to hold, and a few failed boots open the nodeset's breaker.
GRANT_SECONDS=120
# An NFS client would go on trying for minutes.
MOUNT_SECONDS=90
# What a script gets between TERM and KILL once its time is up.
SCRIPT_GRACE_SECONDS=5
# slurmd starts within seconds. With a wrong key or no controller, it would go on trying for ever.
SLURMD_SECONDS=60
# A journal that hangs must not hold up the report of a failed boot.
JOURNAL_SECONDS=10
# Compute cuts a Spot VM's power 30 s after the notice, and Slurm must have been told by then.
CHECKPOINT_SECONDS=25
# Compute waits no longer than this for any VM to shut down.
SHUTDOWN_SECONDS=120
# Slurm's own MessageTimeout may be longer than all the time that is left.
SLURM_CALL_SECONDS=10
# A long poll is renewed this often, so that a dead connection is noticed.
WATCH_SECONDS=300
# A login node is made beside a new controller, which may first have to install Slurm.
CONTROLLER_SECONDS=3600
LOGIN_RETRY_SECONDS=5
# How old Slurm's configuration gets on a login node that has no sackd.
CONF_REFRESH_SECONDS=60
# Enough of the log to show why a script failed.
REPORT_BYTES=16000

declare -A settings=([scripts-timeout]=0)
mounts=() needed_scripts=()
storage='' bucket='' folder='' token=''
# systemd and Slurm pass on no variables, so what they start for this script is given these.
surroundings=()
for name in PATH GCE_METADATA_HOST SLURMBURST_ROOT SLURMBURST_STORAGE_ENDPOINT; do
  [[ -z ${!name:-} ]] || surroundings+=("$name=${!name}")
done

fail() { echo "$*" >&2; exit 1; }
misuse() { echo "$* Usage: boot.sh scripts --role ROLE [--nodeset NAME] --bucket gs://BUCKET/FOLDER --dir DIR [--run]" >&2; exit 2; }

# ---- Google's services

metadata() {
  curl -qfsS -m "$REQUEST_SECONDS" "${RETRIES[@]}" --noproxy '*' -H Metadata-Flavor:Google "$METADATA/$1"
}

# The token goes through a pipe, since every user can read a command line.
google() {
  printf 'header = "Authorization: Bearer %s"\n' "$token" | curl -qfsS -m "$REQUEST_SECONDS" "${RETRIES[@]}" -K - "$@"
}

# The first string that has this key in a JSON text.
json_string() {
  local pattern="\"$1\": *\"([^\"]*)\""
  [[ $2 =~ $pattern ]] || fail "The reply has no $1."
  echo "${BASH_REMATCH[1]}"
}

percent_encoded() {
  local LC_ALL=C index character
  for ((index = 0; index < ${#1}; index++)); do
    character=${1:index:1}
    if [[ $character == [A-Za-z0-9._~-] ]]; then printf %s "$character"; else printf %%%02X "'$character"; fi
  done
}

get_token() {
  local reply
  token=${SLURMBURST_ACCESS_TOKEN:-}
  [[ -z $token ]] || return 0
  reply=$(metadata instance/service-accounts/default/token)
  token=$(json_string access_token "$reply")
}

# Values are only ever split and quoted, never evaluated.
read_settings() {
  local text key value
  text=$(metadata instance/attributes/slurmburst-settings)
  while IFS=$'\t' read -r key value; do
    case $key in
      mount) mounts+=("$value") ;;
      needs-scripts) needed_scripts+=("$value") ;;
      ?*) settings[$key]=$value ;;
    esac
  done <<<"$text"
}

# ---- Custom scripts

# Prints "MD5 NAME" for each object whose name begins with slurm-. One that was composed has no MD5, and gets "-".
list_scripts() {
  local page='' reply key value name='' md5=- prefix
  printf -v prefix %b "${folder//%/\\x}"
  while :; do
    reply=$(google "$storage/storage/v1/b/$bucket/o?prefix=${folder}slurm-${page:+&pageToken=$page}") || return
    # A proxy's own page would read as a bucket without scripts, and the installed ones would be removed.
    [[ $reply == *'"storage#objects"'* ]] || fail "The reply from $storage is not a listing of objects."
    page=''
    while IFS=': ' read -r key value; do
      value=${value:1:-1}
      case $key in
        '"nextPageToken"') page=$(percent_encoded "$value") ;;
        '"md5Hash"') md5=$value ;;
        '"name"')
          [[ -z $name ]] || echo "$md5 $name"
          printf -v name %b "${value//\\\"/\"}"
          name=${name#"$prefix"} md5=-
          name=${name//[[:cntrl:]]/?}
          ;;
      esac
    done < <(grep -oE '"(name|md5Hash|nextPageToken)": *"([^"\\]|\\.)*"' <<<"$reply")
    [[ -n $page ]] || break
  done
  [[ -z $name ]] || echo "$md5 $name"
}

has_md5() {
  [[ -f $1 && $2 != - && $(md5sum <"$1") == "$(base64 -d <<<"$2" | od -An -v -tx1 | tr -d ' \n')  -" ]]
}

# Slurm may run the folder's scripts at any moment, so each appears whole, under a name that was hidden until then.
install_script() {
  local object=$1 md5=$2 target=$3 partial=${3%/*}/.partial
  if ! has_md5 "$target" "$md5"; then
    mkdir -p "${target%/*}"
    google -o "$partial" "$storage/storage/v1/b/$bucket/o/$folder$object?alt=media"
    [[ $md5 == - ]] || has_md5 "$partial" "$md5" || fail "$object does not have its listed MD5. Was it being replaced?"
    chmod 755 "$partial"
    mv -fT "$partial" "$target"
    echo "Fetched $target"
  fi
}

role_folder() {
  if [[ $1 == nodeset-* ]]; then echo "nodeset.d/${1#nodeset-}"; else echo "$1.d"; fi
}

# Only what an earlier run installed is removed when its object has gone: an image may bring scripts of its own.
fetch_scripts() {
  local dir=$1 listing md5 object role name path
  local -A installed=()
  shift
  listing=$(list_scripts)
  mkdir -p "$dir"
  while read -r md5 object; do
    for role; do
      [[ $object == "slurm-$role-script-"* ]] || continue
      name=${object#"slurm-$role-script-"}
      [[ $name =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] ||
        fail "The object $object cannot be installed. Name it with letters, digits, dots, hyphens and underscores."
      [[ $name != *_* ]] || name=${name%_*}.${name##*_}
      path=$(role_folder "$role")/$name
      [[ -z ${installed[$path]:-} ]] || fail "Both ${installed[$path]} and $object would be $path. Rename one."
      installed[$path]=$object
      install_script "$object" "$md5" "$dir/$path"
    done
  done <<<"$listing"
  if [[ -f $dir/.installed ]]; then
    while read -r path; do
      [[ -z $path || -n ${installed[$path]:-} ]] || rm -f -- "$dir/$path"
    done <"$dir/.installed"
  fi
  printf '%s\n' "${!installed[@]}" >"$dir/.installed"
}

run_scripts() {
  local dir=$1 seconds=${settings[scripts-timeout]} role script status
  shift
  for role; do
    for script in "$dir/$(role_folder "$role")"/*; do
      [[ -f $script && -x $script ]] || continue
      echo "Running $script"
      status=0
      timeout --foreground -k "$SCRIPT_GRACE_SECONDS" "$seconds" "$script" </dev/null 8>&- || status=$?
      # The script's last line may lack its end.
      ((status == 0)) || echo
      ((status != 124)) || fail "${script#"$dir"/} ran for more than $seconds s (${1}_startup_scripts_timeout)."
      ((status == 0)) || fail "${script#"$dir"/} ended with status $status."
    done
  done
}

# TaskProlog and TaskEpilog each name one program, and Slurm fails a task whose prolog is missing. These run as the job's
# user, and do what slurm-gcp's do: they run the *.sh beside them in reverse order, until one fails. With -p,
# bash does not read the job's BASH_ENV, whose output Slurm would take for the prolog's.
install_task_runners() {
  local kind folder
  for kind in prolog epilog; do
    folder=$1/task_$kind.d
    install -D -m 755 /dev/stdin "$folder/.partial" <<RUNNER
#!$BASH -p
shopt -s nullglob
list() { local LC_ALL=C; scripts=("\${0%/*}"/*.sh); }
list
for ((index = \${#scripts[@]} - 1; index >= 0; index--)); do "\${scripts[index]}" || exit; done
RUNNER
    mv -fT "$folder/.partial" "$folder/task-$kind"
  done
}

scripts_command() {
  local role='' nodeset='' path='' dir='' runs=false own
  while (($# > 0)); do
    if [[ $1 == --run ]]; then runs=true && shift && continue; fi
    (($# > 1)) || misuse "$1 needs a value."
    case $1 in
      --role) role=$2 ;;
      --nodeset) nodeset=$2 ;;
      --bucket) path=$2 ;;
      --dir) dir=$2 ;;
      *) misuse "There is no option $1." ;;
    esac
    shift 2
  done
  [[ $role =~ ^(controller|login|compute)$ ]] || misuse "The role must be controller, login or compute."
  [[ $nodeset =~ ^[a-z0-9-]*$ ]] || misuse "$nodeset is not a nodeset's name."
  [[ -n $dir ]] || misuse "--dir is missing."
  [[ ${path%/}/ =~ ^gs://([a-z0-9][a-z0-9._-]+)/(.*)$ ]] || misuse "--bucket must be gs://BUCKET or gs://BUCKET/FOLDER."
  bucket=${BASH_REMATCH[1]}
  folder=$(percent_encoded "${BASH_REMATCH[2]}")
  storage=${SLURMBURST_STORAGE_ENDPOINT:-https://storage.${SLURMBURST_UNIVERSE_DOMAIN:-googleapis.com}}
  own=("$role" ${nodeset:+"nodeset-$nodeset"})
  get_token
  if [[ $role == login ]]; then fetch_scripts "$dir" login; else fetch_scripts "$dir" "${own[@]}" "${JOB_ROLES[@]}"; fi
  if [[ $role == compute ]]; then install_task_runners "$dir"; fi
  if $runs; then run_scripts "$dir" "${own[@]}"; fi
}

# ---- The boot

make_folder() {
  [[ $1 == /* && $1/ != */../* ]] || fail "$1 must be an absolute path without two dots in it."
  mkdir -p "$ROOT$1"
}

mount_storage() {
  local type source target options status=0
  IFS=$'\t' read -r type source target options <<<"$1"
  step "mount $source on $target"
  make_folder "$target"
  mountpoint -q "$ROOT$target" && return
  timeout --foreground "$MOUNT_SECONDS" mount -t "$type" -o "$options" -- "$source" "$ROOT$target" 8>&- || status=$?
  ((status != 124)) || fail "The server did not answer within $MOUNT_SECONDS s."
  return "$status"
}

# read_key munge|slurm FILE: from the key's secret, or else from its mount.
read_key() {
  local kind=$1 file=$2 secret=${settings[$1-secret]:-} url reply target
  install -m 600 /dev/null "$file"
  if [[ -n $secret ]]; then
    step "read the $kind key from the secret $secret"
    [[ $secret == projects/* ]] || secret=projects/$(metadata project/project-id)/secrets/$secret
    [[ $secret == projects/*/secrets/*/versions/* ]] || secret+=/versions/latest
    url=${SLURMBURST_SECRETS_ENDPOINT:-https://secretmanager.${settings[universe-domain]}}
    while :; do
      reply=$(google --no-fail -w '\n%{http_code}' "$url/${settings[secrets-version]}/$secret:access")
      [[ $reply == *403 && $SECONDS -lt $GRANT_SECONDS ]] || break
      sleep 3
    done
    [[ $reply == *200 ]] || fail "HTTP ${reply: -3}: $(json_string message "$reply")"
    json_string data "$reply" | base64 -d >"$file"
  else
    mount_storage "${settings[$kind-mount]}"
    IFS=$'\t' read -r _ _ target _ <<<"${settings[$kind-mount]}"
    step "copy the $kind key from its mount"
    cat "$ROOT$target/$kind.key" >"$file"
    umount "$ROOT$target"
  fi
}

start_munge() {
  local key=$ROOT/etc/munge/munge.key
  make_folder /etc/munge
  read_key munge "$key.new"
  (($(wc -c <"$key.new") >= 32)) || fail "The key is shorter than the 32 bytes that munge needs."
  chown --reference="${key%/*}" "$key.new"
  mv -f "$key.new" "$key"
  step "start munge"
  systemctl restart munge || fail_as munge munged
}

install_slurm_key() {
  local key=$ROOT$SLURM_DIR/slurm.key
  make_folder "$SLURM_DIR"
  read_key slurm "$key.new"
  [[ -s $key.new ]] || fail "The key is empty."
  mv -f "$key.new" "$key"
}

uses_slurm_auth() { [[ -n ${settings[slurm-secret]:-}${settings[slurm-mount]:-} ]]; }

install_custom_scripts() {
  local dir=$ROOT/slurm/custom_scripts own=(compute "nodeset-${settings[nodeset]}") role
  step "fetch the custom scripts"
  fetch_scripts "$dir" "${own[@]}" "${JOB_ROLES[@]}" ${settings[health-scripts]:+health}
  [[ -z ${settings[health-scripts]:-} ]] || compgen -G "$dir/health.d/*" >/dev/null ||
    fail "health_check.scripts is set, but the bucket has no slurm-health-script-*."
  install_task_runners "$dir"
  for role in prolog epilog; do provide_for_pattern "$role" "$dir/$role.d"; done
  step "run the custom scripts"
  run_scripts "$dir" "${own[@]}"
}

# Slurm drains a node on which its Prolog or Epilog pattern matches nothing, and either may be turned on while this VM
# is up. So a folder without scripts gets one that fetches them then.
provide_for_pattern() {
  local role=$1 late=$2/slurmburst-late
  rm -f "$late" "$2/slurmburst-health"
  compgen -G "$2/*" >/dev/null && return
  [[ " ${needed_scripts[*]} " != *" $role "* ]] || fail "${role}_scripts is set, but the bucket has no slurm-$role-script-*."
  install_caller "$late" late "$role"
}

# install_caller FILE ARGUMENT...: a program for Slurm to run, which runs this script.
install_caller() {
  {
    printf '#!%s\n' "$BASH"
    printf 'export %q\n' "${surroundings[@]}"
    printf '%q ' exec "$BASH" "$0" "${@:2}"
  } | install -D -m 755 /dev/stdin "$1"
}

# Jobs can start at the same moment, and only one of them fetches. Slurm runs a pattern's matches in reverse order.
run_late_scripts() {
  local role=$1 dir=$HERE/late-$1 scripts index
  exec 8>"$dir.lock"
  flock 8
  if ! grep -qs . "$dir/.installed"; then
    find_bucket
    fetch_scripts "$dir" "$role"
  fi
  exec 8>&-
  shopt -s nullglob
  scripts=("$dir/$role.d"/*)
  for ((index = ${#scripts[@]} - 1; index >= 0; index--)); do "${scripts[index]}"; done
}

# Starts the unit that watches for preemption. systemd stops units in the reverse of their order, so `After=` keeps the
# jobs, slurmd, munge and the mounts alive until it has ended. Jobs live in a scope of their own, whose name depends on
# how Slurm was built. CPUWeight gets the unit its time on a node whose jobs use every CPU.
start_watch() {
  step "watch for preemption"
  systemctl is-active --quiet slurmburst-preemption && return
  systemd-run --unit=slurmburst-preemption --property=Restart=on-failure --property=RestartSec=3 \
    "--property=After=slurmstepd.scope ${node}_slurmstepd.scope slurmd.service munge.service network-online.target remote-fs.target" \
    --property=KillMode=mixed --property=CPUWeight=10000 "--property=TimeoutStopSec=$SHUTDOWN_SECONDS" "${surroundings[@]/#/--setenv=}" \
    "$BASH" "$0" watch 8>&-
}

# With enable_nss_slurm, a job brings its user's name and groups along. The C library skips a module that it lacks.
enable_nss_slurm() {
  [[ -f $ROOT/etc/nsswitch.conf ]] || return 0
  sed -Ei --follow-symlinks '/\bslurm\b/! s/^(passwd|group):\s*/&slurm /' "$ROOT/etc/nsswitch.conf"
  [[ -e $ROOT/etc/nss_slurm.conf ]] || echo "NodeName=$node" >"$ROOT/etc/nss_slurm.conf"
}

# fail_as UNIT PROGRAM [LOG...]: fails with the daemon's own words, which are in the journal or its log. systemctl has
# none of them.
fail_as() {
  local matches=("_SYSTEMD_UNIT=$1.service" + "UNIT=$1.service" + "SYSLOG_IDENTIFIER=$2") said words
  shift 2
  # The journal may store the daemon's last lines only after it has ended, and then cannot tell their unit.
  timeout "$JOURNAL_SECONDS" journalctl --sync || true
  said=$(journalctl --quiet --boot --output=cat --lines=40 "${matches[@]}"; tail -qn 40 -- /dev/null "$@" 2>/dev/null) || true
  echo "$said"
  # The last error before a fatal line usually has the cause, and a daemon that tries again repeats itself.
  words=$(grep -aioE '\b(error|fatal): .*' <<<"$said" | awk '!seen[$0]++' | tail -n 3) || words=$(tail -n 2 <<<"$said")
  fail "${words//$'\n'/; }"
}

# A unit of Type=notify is started only once slurmd is ready. Any other counts as started while slurmd may yet fail.
await_slurmd() {
  local deadline=$((SECONDS + SLURMD_SECONDS))
  [[ $(systemctl show --property=Type --value slurmd) != notify ]] || return 0
  until has_job_steps || SLURMD_NODENAME=$node slurm scontrol show slurmd >/dev/null 2>&1; do
    systemctl is-active --quiet slurmd && ((SECONDS < deadline)) || return 1
    sleep 1
  done
}

# Slurm's RebootProgram. Without its options, a slurmd that the image enables cannot join before the mounts are back.
install_reboot_program() {
  {
    printf '#!%s\n' "$BASH"
    printf 'export %q\n' "${surroundings[@]}"
    printf 'rm -f %q/slurmd\n' "${OPTION_DIRS[@]/#/$ROOT}"
    echo 'exec reboot'
  } | install -D -m 755 /dev/stdin "$ROOT/var/lib/slurmburst/reboot"
}

# write_options DAEMON OPTIONS
write_options() {
  local dir
  for dir in "${OPTION_DIRS[@]}"; do
    make_folder "$dir"
    echo "${1^^}_OPTIONS=\"$2\"" >"$ROOT$dir/$1"
    # The daemon looks for its key beside this file, which need not exist. Without this, the folder depends on the build.
    if uses_slurm_auth; then echo "SLURM_CONF=$SLURM_DIR/slurm.conf" >>"$ROOT$dir/$1"; fi
  done
}

start_slurmd() {
  step "start slurmd"
  make_folder "${settings[slurm-log-dir]}"
  # A container cannot reboot its VM.
  [[ -n ${settings[docker-image]:-} ]] || install_reboot_program
  write_options slurmd "-N $node --conf-server ${settings[conf-server]}"
  { timeout --foreground "$SLURMD_SECONDS" systemctl restart slurmd && await_slurmd; } ||
    fail_as slurmd slurmd "$ROOT${settings[slurm-log-dir]}"/slurmd*.log
}

# Descriptor 8 is the console.
step() {
  current_step=$1
  echo "== $1"
  echo "slurmburst: $1" >&8
}

# upload_report FOLDER FILE
upload_report() {
  local id
  id=$(metadata instance/id) || return
  google -o /dev/null -H Content-Type:text/plain --data-binary "@$2" \
    "$storage/upload/storage/v1/b/$bucket/o?uploadType=media&name=$folder$1%2F$node-$id.txt"
}

# The log's last line, but for the hint that `mount` adds after its error.
cause_of_failure() { echo "Could not $current_step: $(grep -avE '^$|dmesg\(1\) may have' "$LOG" | tail -n 1)"; }

# The audit event of the power-off makes the interrupt function read the report.
report_failure() {
  local report=$LOG.report
  set +e
  { cause_of_failure && echo && tail -c "$REPORT_BYTES" "$LOG"; } >"$report"
  cat "$report" >&8
  upload_report boot-failures "$report" 2>&8
  poweroff
  exit 1
}

find_node() {
  node=$(metadata instance/name)
  [[ -n ${settings[is-slice]:-} ]] || return 0
  # shellcheck source=/dev/null
  source "$HERE/tpu.sh"
  find_worker_node
}

find_bucket() {
  local objects host
  objects=$(metadata instance/attributes/slurmburst-objects)
  read -r host bucket folder <<<"$objects"
  storage=${SLURMBURST_STORAGE_ENDPOINT:-https://$host}
  get_token
}

read_metadata() {
  step "read the VM's metadata"
  node=$(metadata instance/name)
  find_bucket
  read_settings
}

fetch_part() { google -o "$HERE/$1" "$storage/storage/v1/b/$bucket/o/${folder}boot%2F$1?alt=media"; }

with_health() {
  # shellcheck source=/dev/null
  source "$HERE/health.sh"
  "$@"
}

install_key_and_mounts() {
  local entry
  if uses_slurm_auth; then install_slurm_key; else start_munge; fi
  for entry in "${mounts[@]}"; do mount_storage "$entry"; done
}

join_slurm() {
  install_key_and_mounts
  install_custom_scripts
  enable_nss_slurm
  start_watch
  if [[ -n ${settings[health-interval]:-} ]]; then
    step "fetch the health check"
    fetch_part health.sh
    with_health start_health
  fi
  start_slurmd
}

boot() {
  # An image may run the VM's startup script of its own accord, beside the boot that the VM has begun in it.
  [[ ! -e $ROOT/.dockerenv ]] || return 0
  node='' current_step=begin
  mkdir -p "${LOG%/*}"
  exec 8>&1 >"$LOG" 2>&1
  trap report_failure EXIT
  read_metadata
  [[ -z ${settings[is-slice]:-} ]] || fetch_part tpu.sh
  find_node
  if [[ -n ${settings[docker-image]:-} ]]; then boot_in_container; else join_slurm; fi
  trap - EXIT
}

# ---- A login node

# sackd keeps a copy of Slurm's configuration, and under auth/slurm signs users' requests. It runs as the user slurm.
start_sackd() {
  write_options sackd "--conf-server ${settings[conf-server]}"
  if uses_slurm_auth; then chown slurm: "$ROOT$SLURM_DIR/slurm.key"; fi
  timeout --foreground "$SLURMD_SECONDS" systemctl restart sackd || fail_as sackd sackd
}

# Slurm before 23.11 has no sackd, and on 22.05 a command that fetches slurm.conf itself cannot follow its includes.
# slurmd stores the whole configuration where the commands look, and then ends, since this host is none of Slurm's nodes.
start_conf_fetcher() {
  local slurmd
  ! uses_slurm_auth || fail "enable_slurm_auth needs sackd, and the image has no such unit."
  slurmd=$(PATH=${settings[slurm-bin-dir]}/../sbin:$PATH command -v slurmd) || fail "The image has neither sackd nor slurmd."
  systemctl stop slurmburst-conf 2>/dev/null || true
  systemd-run --unit=slurmburst-conf --collect --property=Restart=always "--property=RestartSec=$CONF_REFRESH_SECONDS" \
    "$slurmd" -D -N "$node" --conf-server "${settings[conf-server]}" 8>&-
}

await_controller() {
  local deadline=$((SECONDS + SLURMD_SECONDS))
  until [[ $(slurm scontrol ping 2>&1) == *' is UP'* ]]; do
    ((SECONDS < deadline)) || fail_as "$1" "$2"
    sleep 1
  done
}

connect_login() {
  read_metadata
  install_key_and_mounts
  step "fetch the custom scripts"
  fetch_scripts "$ROOT/slurm/custom_scripts" login
  step "get Slurm's configuration"
  if [[ $(systemctl show --property=LoadState --value sackd) == loaded ]]; then
    start_sackd
    await_controller sackd sackd
  else
    start_conf_fetcher
    await_controller slurmburst-conf slurmd
  fi
}

# `slurmburst why` for users, from the copy that the agent of the stack's controller keeps in /opt/apps. The copy is
# looked for at each call, so the boot needs none and an upgrade needs no boot. A command of the site's own wins.
offer_why() {
  local wrapper=$ROOT/usr/local/libexec/slurmburst
  install -D -m 755 /dev/stdin "$wrapper" <<WRAPPER || return
#!$BASH -p
apps=${ROOT@Q}/opt/apps owner=$EUID
$(declare -f run_shared_why)
run_shared_why "\$@"
WRAPPER
  PATH=$PATH:$ROOT/usr/local/bin command -v slurmburst >/dev/null || ln -s "$wrapper" "$ROOT/usr/local/bin/slurmburst"
}

# --slurm-only, since a user's environment may name a configuration in a bucket, and Google would be asked for it.
# shellcheck disable=SC2154,SC2317,SC2329 # The wrapper sets the variables and calls this.
run_shared_why() {
  local copy=$apps/.slurmburst fault=''
  case ${1:-} in
    why) set -- why --slurm-only "${@:2}" ;;
    --version) ;;
    *) echo "slurmburst: a login node has only 'slurmburst why JOBID'. Run other commands on the controller." >&2; exit 2 ;;
  esac
  if [[ ! -e $copy/node/bin/node ]]; then
    fault="the controller has not put the command into $apps"
  elif [[ $(find "$apps/" "$copy" -maxdepth 0 -user "$owner" ! -perm /022 -printf x) != xx ]]; then
    fault="others than root may write to $apps or $copy, so the command there is not trusted"
  elif ! "$copy/node/bin/node" --version &>/dev/null; then
    fault="the controller's Node does not run on this host, which may have another CPU architecture"
  fi
  [[ -n $fault ]] || exec "$copy/node/bin/node" "$copy/bin/slurmburst" "$@"
  echo "slurmburst: $fault. Tell your administrator. Meanwhile, 'scontrol show job JOBID' has a job's Reason and Comment." >&2
  exit 1
}

finish_login() {
  read_settings
  step "run the custom scripts"
  run_scripts "$ROOT/slurm/custom_scripts" login
  offer_why || echo "slurmburst: could not put the slurmburst command into /usr/local/bin" >&8
}

# Runs steps in a shell of their own, which ends at the first error and leaves the outcome in `status`. Bash would not
# stop at an error if this were called as a condition.
attempt() {
  set +e
  (
    set -e
    trap '(($? == 0)) || echo "slurmburst: $(cause_of_failure)" >&8' EXIT
    "$@"
  )
  status=$?
  set -e
}

# Nothing replaces a login node, so one whose boot fails stays on, for someone to log in and look.
boot_login() {
  local status
  node='' current_step=begin
  mkdir -p "${LOG%/*}"
  exec 8>&1 >"$LOG" 2>&1
  attempt connect_login
  while ((status != 0 && SECONDS < CONTROLLER_SECONDS)); do
    sleep "$LOGIN_RETRY_SECONDS"
    attempt connect_login
  done
  ((status != 0)) || attempt finish_login
  ((status == 0)) || exit "$status"
  echo "slurmburst: the login node is ready" >&8
}

# ---- Preemption and shutdown

slurm() { PATH=${settings[slurm-bin-dir]}:$PATH timeout "$SLURM_CALL_SECONDS" "$@"; }

has_job_steps() { grep -qas '^slurmstepd: \[' "$ROOT"/proc/[0-9]*/cmdline; }

# With the last ETag, a notice that came between two requests is not missed.
await_notice() {
  local reply='' etag=0 pattern='[Ee][Tt]ag: *([[:alnum:]]+)'
  until [[ $reply == *$'\n'TRUE ]]; do
    reply=$(curl -qfsSi -m $((WATCH_SECONDS + REQUEST_SECONDS)) --noproxy '*' -H Metadata-Flavor:Google \
      "$METADATA/instance/preempted?wait_for_change=true&timeout_sec=$WATCH_SECONDS&last_etag=$etag") || true
    if [[ $reply =~ $pattern ]]; then etag=${BASH_REMATCH[1]}; else sleep 1; fi
  done
}

# As a node's Reason and a job's comment give it. The codes are those of shared/core/slurm/reasons.ts.
shutdown_cause() {
  local RETRIES=(--retry 0) REQUEST_SECONDS=2
  if [[ $(metadata instance/preempted) == TRUE ]]; then
    echo "slurmburst:preempted Compute Engine preempted the node's Spot VM"
  elif [[ $(metadata instance/maintenance-event) == TERMINATE* ]]; then
    echo "slurmburst:vm-stopped The node's VM was stopped for host maintenance"
  else
    echo "slurmburst:vm-stopped The node's VM was shut down"
  fi
}

# Signals the node's jobs. There are none if the node is idle, is in its next life already, or is served by another VM.
signal_jobs() {
  local shown listed job number
  shown=$(slurm scontrol --all --oneliner show node "$node") || return
  [[ $shown =~ \ State=([^ ]+) ]] && state=${BASH_REMATCH[1]}
  [[ $state =~ ALLOCATED|MIXED && ! $state =~ POWERING|POWERED ]] || return 0
  # Slurm may know this VM by another address, as behind NAT. Job steps that run here then prove that it is the node.
  [[ $shown == *" NodeAddr=$address "* || $shown == *" NodeAddr=$node "* ]] || has_job_steps || return 0
  # %i names one task of an array. Its plain number can stand for the whole array.
  listed=$(slurm squeue --all --noheader --nodelist="$node" --states=running,suspended '--format=%i %A') || return
  [[ -n $listed ]] || return 0
  while read -r job number; do jobs[$job]=$number; done <<<"$listed"
  awaited=("${!jobs[@]}")
  # A job that has just ended is an error to scancel, and no reason to signal the others again.
  slurm scancel --full --signal="${settings[preemption-signal]}" "${awaited[@]}" || true
  echo "This VM is going down: sent SIG${settings[preemption-signal]} to jobs ${awaited[*]}"
}

# Keeps new jobs away, and tells the present ones why. A job that the signal has ended takes no comment.
close_node() {
  local job
  cause=$(shutdown_cause)
  [[ $state =~ DRAIN|FAIL ]] || slurm scontrol update "nodename=$node" state=drain "reason=$cause" || return
  is_closed=true
  for job in "${!jobs[@]}"; do slurm scontrol update "jobid=$job" "comment=$cause" || true; done
}

# Requeues each awaited job that the signal killed, or that exited with an error after it: it has not done its work.
# Such a job is COMPLETING for as long as an epilog runs, and only its reason tells it from one that ended well.
review_jobs() {
  local IFS=, listed job state why
  ((${#awaited[@]} > 0)) || return 0
  listed=$(slurm squeue --all --noheader --states=all "--jobs=${awaited[*]}" --format=%i,%T,%r) || return
  awaited=()
  while read -r job state why; do
    [[ -n $job && -n ${jobs[$job]:-} ]] || continue
    if [[ $state == FAILED || ($state == COMPLETING && $why =~ ^(NonZeroExitCode|RaisedSignal|JobLaunchFailure)) ]]; then
      { slurm scontrol requeue "$job" && slurm scontrol update "jobid=$job" "comment=$cause"; } || true
    elif [[ $state == RUNNING || $state == COMPLETING ]]; then
      awaited+=("$job")
    fi
  done <<<"$listed"
}

# DOWN requeues the jobs that are left, before systemd can kill them and so make them FAILED. A Reason that someone
# else gave, before the notice or since, stays. The agent reads the jobs' numbers in ours, and restarts them sooner.
give_up_node() {
  local IFS=, reason
  reason=$(slurm sinfo --all --noheader --nodes="$node" --format=%E) || return
  [[ $reason != slurmburst:* && $reason != none ]] || reason="$cause (jobs ${jobs[*]})"
  slurm scontrol update "nodename=$node" state=down "reason=\"$reason\""
}

# After an error this runs again, and repeats no step that is done.
evacuate() {
  ((${#jobs[@]} > 0)) || signal_jobs || return
  ((${#jobs[@]} > 0)) || return 0
  $is_closed || close_node || return
  while ((${#awaited[@]} > 0 && SECONDS < CHECKPOINT_SECONDS)); do
    sleep 1
    review_jobs || return
  done
  give_up_node || return
  # A job can have failed in the last moment.
  review_jobs || true
}

watch() {
  local address state='' cause='' is_closed=false awaited=()
  # The number of each job that was warned, by its name for Slurm's commands.
  local -A jobs=()
  read_settings
  find_node
  address=$(metadata instance/network-interfaces/0/ip)
  await_notice &
  # systemd sends TERM to stop the unit. It ends the `wait`, and nothing after that.
  trap : TERM
  wait $! || [[ $(systemctl is-system-running) == stopping ]] || return 0
  SECONDS=0
  # While Slurm cannot be told, the shutdown waits: jobs that lose their power are requeued, and do not fail.
  until evacuate || ! has_job_steps; do sleep 1; done
}

case ${1:-boot} in
  boot) boot ;;
  login) boot_login ;;
  contained) exec 8>/dev/null; read_metadata; find_node; join_slurm ;;
  scripts) scripts_command "${@:2}" ;;
  watch) watch ;;
  health) with_health health_command "$2" ;;
  late) run_late_scripts "$2" ;;
  *) misuse "There is no command $1." ;;
esac
