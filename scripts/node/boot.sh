#!/usr/bin/env bash
# Boots a VM into Slurm, with bash, curl and coreutils. A VM fetches it as one object, and a TPU tpu.sh too.
#   boot.sh           the munge key, network storage, custom scripts, and last slurmd
#   boot.sh scripts --role controller|login|compute [--nodeset NAME] --bucket gs://BUCKET/FOLDER --dir DIR
#                     only fetches a role's custom scripts; with --run it also runs the role's own
#   boot.sh contained   the same steps, inside the container that a TPU's docker_image asks for
#   boot.sh watch | linger   the two halves of the unit that answers a preemption notice
set -euo pipefail
export LC_COLLATE=C

ROOT=${SLURMBURST_ROOT:-}
# By address, since a site's own DNS may not know the name.
METADATA=http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1
HERE=${0%/*}
LOG=$ROOT/var/log/slurmburst-boot.log

# Four retries span 15 s: enough for a hiccup, and far from ResumeTimeout.
RETRIES=(--retry 4 --retry-connrefused)
REQUEST_SECONDS=60
# An NFS client would go on trying for minutes.
MOUNT_SECONDS=90
# What a script gets between TERM and KILL once its time is up.
SCRIPT_GRACE_SECONDS=5
# Compute cuts the power 30 s after the notice, and the disks must be unmounted by then.
CHECKPOINT_SECONDS=25
# A long poll is renewed this often, so that a dead connection is noticed.
WATCH_SECONDS=300
# Enough of the log to show why a script failed.
REPORT_BYTES=16000

declare -A settings=([scripts-timeout]=0)
mounts=() needed_scripts=()
storage='' bucket='' folder='' token=''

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
      ((status != 124)) || fail "${script#"$dir"/} ran for more than $seconds s (compute_startup_scripts_timeout)."
      ((status == 0)) || fail "${script#"$dir"/} ended with status $status."
    done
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
  if [[ $role == login ]]; then fetch_scripts "$dir" login; else fetch_scripts "$dir" "${own[@]}" prolog epilog; fi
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

install_munge_key() {
  local key=$ROOT/etc/munge/munge.key secret=${settings[munge-secret]:-} url reply target
  make_folder /etc/munge
  install -m 600 /dev/null "$key.new"
  if [[ -n $secret ]]; then
    step "read the munge key from the secret $secret"
    [[ $secret == projects/* ]] || secret=projects/$(metadata project/project-id)/secrets/$secret
    [[ $secret == projects/*/secrets/*/versions/* ]] || secret+=/versions/latest
    url=${SLURMBURST_SECRETS_ENDPOINT:-https://secretmanager.${settings[universe-domain]}}
    reply=$(google "$url/${settings[secrets-version]}/$secret:access")
    json_string data "$reply" | base64 -d >"$key.new"
  else
    mount_storage "${settings[munge-mount]}"
    IFS=$'\t' read -r _ _ target _ <<<"${settings[munge-mount]}"
    step "copy the munge key from munge_mount"
    cat "$ROOT$target/munge.key" >"$key.new"
    umount "$ROOT$target"
  fi
  (($(wc -c <"$key.new") >= 32)) || fail "The key is shorter than the 32 bytes that munge needs."
  chown --reference="${key%/*}" "$key.new"
  mv -f "$key.new" "$key"
  step "start munge"
  systemctl restart munge
}

install_custom_scripts() {
  local dir=$ROOT/slurm/custom_scripts own=(compute "nodeset-${settings[nodeset]}") role
  step "fetch the custom scripts"
  fetch_scripts "$dir" "${own[@]}" prolog epilog
  # Slurm drains a node on which its Prolog or Epilog pattern matches nothing.
  for role in "${needed_scripts[@]}"; do
    compgen -G "$dir/$role.d/*" >/dev/null || fail "${role}_scripts is set, but the bucket has no slurm-$role-script-*."
  done
  step "run the custom scripts"
  run_scripts "$dir" "${own[@]}"
}

# Units stop in the reverse of their order, so in a shutdown slurmd, munge and the mounts outlast this one.
start_watch() {
  local is_spot
  step "watch for preemption"
  is_spot=$(metadata instance/scheduling/preemptible)
  [[ $is_spot == TRUE ]] || return 0
  systemctl is-active --quiet slurmburst-preemption && return
  systemd-run --unit=slurmburst-preemption --remain-after-exit --property=Restart=on-failure --property=RestartSec=3 \
    "--property=After=slurmd.service munge.service network-online.target remote-fs.target" \
    "--property=ExecStop=$BASH $0 linger" "$BASH" "$0" watch 8>&-
}

start_slurmd() {
  local file
  step "start slurmd"
  make_folder "${settings[slurm-log-dir]}"
  # Slurm's own unit reads the first, and Debian's the second.
  for file in /etc/sysconfig/slurmd /etc/default/slurmd; do
    make_folder "${file%/*}"
    echo "SLURMD_OPTIONS=\"-N $node --conf-server ${settings[conf-server]}\"" >"$ROOT$file"
  done
  systemctl restart slurmd
}

# Descriptor 8 is the console.
step() {
  current_step=$1
  echo "== $1"
  echo "slurmburst: $1" >&8
}

# The audit event of the power-off makes the interrupt function read the report.
report_failure() {
  local report=$LOG.report name
  set +e
  { echo "Could not $current_step: $(grep -a . "$LOG" | tail -n 1)" && echo && tail -c "$REPORT_BYTES" "$LOG"; } >"$report"
  cat "$report" >&8
  name=${folder}boot-failures%2F$node-$(metadata instance/id).txt
  google -o /dev/null -H Content-Type:text/plain --data-binary "@$report" \
    "$storage/upload/storage/v1/b/$bucket/o?uploadType=media&name=$name" 2>&8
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

read_metadata() {
  local objects host
  step "read the VM's metadata"
  node=$(metadata instance/name)
  objects=$(metadata instance/attributes/slurmburst-objects)
  read -r host bucket folder <<<"$objects"
  storage=${SLURMBURST_STORAGE_ENDPOINT:-https://$host}
  get_token
  read_settings
}

join_slurm() {
  local entry
  install_munge_key
  for entry in "${mounts[@]}"; do mount_storage "$entry"; done
  install_custom_scripts
  start_watch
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
  [[ -z ${settings[is-slice]:-} ]] || google -o "$HERE/tpu.sh" "$storage/storage/v1/b/$bucket/o/${folder}boot%2Ftpu.sh?alt=media"
  find_node
  if [[ -n ${settings[docker-image]:-} ]]; then boot_in_container; else join_slurm; fi
  trap - EXIT
}

# ---- Preemption

find_slurm() {
  read_settings
  find_node
  PATH=${settings[slurm-bin-dir]}:$PATH
}

running_jobs() { squeue --all --noheader --nodelist="$node" --states=running --format=%A; }

# With the last ETag, a notice that came between two requests is not missed. On an error, systemd starts this again.
watch() {
  local reply='' etag=0 pattern='[Ee][Tt]ag: *([[:alnum:]]+)' listed jobs
  find_slurm
  until [[ $reply == *$'\n'TRUE ]]; do
    reply=$(curl -qfsSi -m $((WATCH_SECONDS + REQUEST_SECONDS)) --noproxy '*' -H Metadata-Flavor:Google \
      "$METADATA/instance/preempted?wait_for_change=true&timeout_sec=$WATCH_SECONDS&last_etag=$etag")
    [[ $reply =~ $pattern ]] || fail "The metadata server gave no ETag."
    etag=${BASH_REMATCH[1]}
  done
  listed=$(running_jobs)
  [[ -n $listed ]] || return 0
  mapfile -t jobs <<<"$listed"
  echo "This VM is being preempted: sending SIG${settings[preemption-signal]} to jobs ${jobs[*]}"
  # A job that has just ended is an error to scancel, and no reason to signal the others again.
  scancel --full --signal="${settings[preemption-signal]}" "${jobs[@]}" || true
}

linger() {
  [[ $(metadata instance/preempted) == TRUE ]] || return 0
  find_slurm
  while ((SECONDS < CHECKPOINT_SECONDS)) && [[ -n $(running_jobs) ]]; do sleep 1; done
}

case ${1:-boot} in
  boot) boot ;;
  contained) exec 8>/dev/null; read_metadata; find_node; join_slurm ;;
  scripts) scripts_command "${@:2}" ;;
  watch) watch ;;
  linger) linger ;;
  *) misuse "There is no command $1." ;;
esac
