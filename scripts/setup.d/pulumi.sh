# shellcheck shell=bash
# shellcheck shell=bash
# Part of scripts/setup: leaves Pulumi's engine at .tools/pulumi/bin/pulumi. Only the tests of infra/ use it.

PULUMI_TOOLS=$TOOLS/pulumi

pulumi_from_conda() {
  local conda
  for conda in micromamba mamba conda; do
    has $conda || continue
    say "installing Pulumi's engine from conda-forge into .tools/pulumi"
    quietly $conda create --yes --prefix "$PULUMI_TOOLS" --override-channels -c conda-forge pulumi-core && return
    rm -rf "$PULUMI_TOOLS"
  done
  return 1
}

ensure_pulumi() {
  [[ -x $PULUMI_TOOLS/bin/pulumi ]] && return
  rm -rf "$PULUMI_TOOLS"
  if has pulumi; then
    mkdir -p "$PULUMI_TOOLS/bin"
    ln -s "$(command -v pulumi)" "$PULUMI_TOOLS/bin/pulumi"
  else
    pulumi_from_conda || say "could not get Pulumi, so the tests on its engine are skipped. Install it, or micromamba."
  fi
}
