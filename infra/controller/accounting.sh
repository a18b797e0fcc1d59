# shellcheck shell=bash
# The part of the controller's startup script that runs slurmdbd. ACCOUNTING is empty unless the configuration asks for
# it, and DB_HOST is empty unless the configuration names a database.

OUR_HEADER="# Written by slurmburst at each boot."

# update_file PATH OWNER MODE LINE... Returns 1 if the file was already right.
update_file() {
  printf '%s\n' "${@:4}" >text || exit 1
  ! cmp -s text "$1" || return 1
  install -D -o "$2" -m "$3" text "$1.draft" && sync "$1.draft" && mv "$1.draft" "$1" || exit 1
}

install_accounting() {
  [[ -n $ACCOUNTING ]] || return 0
  local packages=()
  [[ -n $DB_HOST ]] || has mariadbd || [[ -x /usr/libexec/mysqld ]] || packages+=(mariadb-server)
  if has apt-get; then
    has slurmdbd || packages+=(slurmdbd)
    ((${#packages[@]} > 0)) || return 0
    retry apt-get update
    DEBIAN_FRONTEND=noninteractive retry apt-get install --yes "${packages[@]}"
  else
    has slurmdbd || packages+=(slurm-slurmdbd)
    ((${#packages[@]} == 0)) || retry dnf install --assumeyes "${packages[@]}"
  fi
}

start_mariadb() {
  # A state disk that was made without accounting hides the tables that the package made.
  [[ -d /var/lib/mysql/mysql ]] || "$(command -v mariadb-install-db || echo mysql_install_db)" --user=mysql >/dev/null
  systemctl enable --now mariadb
}

# The database knows slurmdbd by its user on the socket, so there is no password, and no port.
prepare_mariadb() {
  local folder=/etc/my.cnf.d client
  [[ -d $folder ]] || folder=/etc/mysql/conf.d
  # slurmdbd's upgrades and roll-ups hold locks for minutes.
  if update_file "$folder/00-slurmburst.cnf" root 644 "$OUR_HEADER" '[mysqld]' skip-networking \
    innodb_buffer_pool_size=1G innodb_lock_wait_timeout=900; then systemctl try-restart mariadb; fi
  start_mariadb
  client=("$(command -v mariadb || echo mysql)" --batch --skip-column-names)
  # Before 10.4, MariaDB lacks this plugin, and lets any user of the host in as root.
  if [[ -z $("${client[@]}" <<<"SELECT 1 FROM information_schema.plugins WHERE plugin_name = 'unix_socket'") ]]; then
    "${client[@]}" <<<"INSTALL SONAME 'auth_socket'; GRANT USAGE ON *.* TO root@localhost IDENTIFIED VIA unix_socket"
  fi
  "${client[@]}" <<<"CREATE USER IF NOT EXISTS slurm@localhost IDENTIFIED VIA unix_socket;
    CREATE DATABASE IF NOT EXISTS slurm_acct_db; GRANT ALL ON slurm_acct_db.* TO slurm@localhost"
}

# Prints slurmdbd.conf's line for the password. Only the shell's builtins see it, so it is in no process's arguments.
password_line() {
  local password
  if ! retry fetch_google "$DB_PASSWORD_URL" password.json; then
    say "cannot read the database's password from $DB_PASSWORD_URL"
    return 1
  fi
  password=$(json_field .payload.data <password.json | base64 --decode)
  if [[ -z $password || $password == *[\"[:cntrl:]]* ]]; then
    say "the database's password is empty, or has a double quote or a control character, which slurmdbd.conf cannot hold"
    return 1
  fi
  password=${password//\\/\\\\}
  printf 'StoragePass="%s"\n' "${password//#/\\#}"
}

write_slurmdbd_conf() {
  local storage=(StorageHost=localhost StorageUser=slurm StorageLoc=slurm_acct_db) password
  if [[ -n $DB_HOST ]]; then
    password=$(password_line)
    storage=("StorageHost=$DB_HOST" "StoragePort=$DB_PORT" "StorageUser=$DB_USER" "StorageLoc=$DB_NAME" "$password")
  fi
  if update_file "$1" slurm 600 "$OUR_HEADER Remove this line to keep your edits." "AuthType=auth/$AUTH" \
    DbdHost=localhost SlurmUser=slurm PidFile=/run/slurmdbd/slurmdbd.pid "LogFile=\"$LOG_DIR/slurmdbd.log\"" \
    StorageType=accounting_storage/mysql "${storage[@]}"; then
    systemctl stop slurmdbd
  fi
}

start_slurmdbd() {
  local conf=${SLURM_CONF%/*}/slurmdbd.conf
  cat >/etc/systemd/system/slurmdbd.service <<UNIT
[Unit]
Description=Slurm's accounting daemon
Wants=network-online.target
After=network-online.target munge.service mariadb.service

[Service]
User=slurm
RuntimeDirectory=slurmdbd
Environment=SLURM_CONF=$SLURM_CONF
ExecStart=$(command -v slurmdbd) -D
Restart=always
RestartSec=5
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
UNIT
  systemctl daemon-reload
  if [[ -s $conf ]] && ! grep -qF "$OUR_HEADER" "$conf"; then
    say "$conf is the site's own, and stays as it is"
    [[ -n $DB_HOST ]] || start_mariadb
  else
    [[ -n $DB_HOST ]] || prepare_mariadb
    write_slurmdbd_conf "$conf"
  fi
  systemctl enable --now slurmdbd
}

# Asks with a slurm.conf of its own, since the real one must not name slurmdbd until that has answered.
slurmdbd_answers() {
  printf '%s\n' "ClusterName=$CLUSTER" SlurmctldHost=localhost "AuthType=auth/$AUTH" SlurmUser=slurm \
    AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=localhost >probe.conf
  SLURM_CONF=$PWD/probe.conf timeout 20 sacctmgr --noheader show tres >/dev/null 2>&1
}

update_accounting_lines() {
  update_file "$1" "$EUID" 644 "$OUR_HEADER To change a setting, put it into slurm.conf." \
    AccountingStorageType=accounting_storage/slurmdbd "AccountingStorageHost=$CONTROL_ADDR" \
    AccountingStorageTRES=gres/gpu PriorityType=priority/multifactor \
    PriorityWeightFairshare=10000 PriorityWeightQOS=10000 PriorityWeightAge=1000 \
    ${ACCOUNTING_ENFORCE:+"AccountingStorageEnforce=associations,limits,qos"}
}

stop_slurmctld() {
  systemctl stop slurmctld
  touch accounting-changed
}

# Hosts that are up get their files from slurmctld only at a reconfigure.
spread_accounting() {
  [[ ! -e accounting-changed ]] || RETRY_ATTEMPTS=4 retry scontrol reconfigure
}

# Leaves slurmctld stopped if it must read its files again. Once slurmctld has met a database, it starts without it from
# what it has cached. Before that it would wait or exit, so a new database is named to it only when slurmdbd answers.
set_up_accounting() {
  local lines=${SLURM_CONF%/*}/cloud_accounting.conf known=$STATE_DIR/slurmburst-database database=$DB_HOST:$DB_PORT/$DB_NAME
  # Two minutes, since slurmctld may be waiting.
  # shellcheck disable=SC2034 # `retry` reads them.
  local RETRY_ATTEMPTS=60 RETRY_SECONDS=2
  if [[ -z $ACCOUNTING ]]; then
    grep -qsF "$OUR_HEADER" "$lines" || return 0
    stop_slurmctld
    systemctl disable --now slurmdbd || true
    rm -f "$known"
    : >"$lines"
    return
  fi
  # With Slurm's state, its cache is gone too.
  [[ -e $known || ! -e $lines ]] || : >"$lines"
  start_slurmdbd
  if [[ $(cat "$known" 2>/dev/null) != "$database" ]]; then
    if ! retry slurmdbd_answers; then
      systemctl disable --now slurmdbd
      say "slurmdbd does not answer, and was stopped: $(tail -n 2 "$LOG_DIR/slurmdbd.log")"
      return 1
    fi
    stop_slurmctld
    # From 24.11 on, slurmctld exits if the id after the name is not the database's. Without one, it takes that id.
    [[ ! -e $STATE_DIR/clustername ]] || sed -i 's/|.*//' "$STATE_DIR/clustername"
    touch "$lines"
    # Slurm takes the last of two values, so the site's own lines win over a file that is included first.
    grep -qiE '^\s*include\s+(\S*/)?cloud_accounting\.conf' "$SLURM_CONF" || sed -i --follow-symlinks '1i include cloud_accounting.conf' "$SLURM_CONF"
    echo "$database" >"$known"
  fi
  if update_accounting_lines "$lines"; then stop_slurmctld; fi
}
