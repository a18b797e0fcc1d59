# shellcheck shell=bash
# Part of scripts/setup: leaves the shell linter at .tools/shellcheck/bin/shellcheck.

SHELLCHECK_HOME=$TOOLS/shellcheck

unpack_debian_shellcheck() {
  local work=$SHELLCHECK_HOME/apt archive
  say "unpacking Debian's shellcheck into .tools/shellcheck"
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
  private_apt "$work" update || true
  private_apt "$work" install --download-only --reinstall --no-install-recommends --yes shellcheck ||
    fail "apt could not download shellcheck. Check the network and apt's sources, and run this again."
  for archive in "$work"/cache/archives/*.deb; do dpkg-deb --extract "$archive" "$SHELLCHECK_HOME"; done
  rm -rf "$work"
  cat >"$SHELLCHECK_HOME/bin/shellcheck" <<'LAUNCHER'
#!/bin/sh
home=$(dirname "$0")/..
LD_LIBRARY_PATH=$home/usr/lib/$(uname -m)-linux-gnu exec "$home/usr/bin/shellcheck" "$@"
LAUNCHER
  chmod 755 "$SHELLCHECK_HOME/bin/shellcheck"
}

# Only the checks need it, so a machine that cannot have it is still set up.
ensure_shellcheck() {
  "$SHELLCHECK_HOME/bin/shellcheck" --version >/dev/null 2>&1 && return
  rm -rf "$SHELLCHECK_HOME"
  mkdir -p "$SHELLCHECK_HOME/bin"
  if has shellcheck; then
    ln -s "$(command -v shellcheck)" "$SHELLCHECK_HOME/bin/shellcheck"
  elif has apt-get && has dpkg-deb; then
    unpack_debian_shellcheck
  else
    say "shellcheck is not installed. Install it before you run scripts/test."
  fi
}
