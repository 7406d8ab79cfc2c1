# shellcheck shell=bash
# Sourced by the launchers: help, errors, and commands that --dry-run only prints.

# shellcheck source=launch/venv.sh
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"

dry_run=""

# The comment at the top of the calling script.
show_help() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  exit 0
}

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

# Its arguments, as text that a shell splits back into the same ones.
quoted() {
  local text
  printf -v text '%q ' "$@"
  echo "${text% }"
}

run() {
  if [[ -n "$dry_run" ]]; then quoted "$@"; else "$@"; fi
}

# For a command whose output is not the launcher's result.
run_aside() {
  if [[ -n "$dry_run" ]]; then quoted "$@"; else "$@" >&2; fi
}

# Sets `tsr` to the command, from TSR_PYTHON if that is set, and else from .venv with these extras.
find_tsr() {
  if [[ -z "${TSR_PYTHON:-}" ]]; then
    [[ -n "$dry_run" ]] || ensure_venv "${TSR_EXTRAS:-$1}"
    export TSR_PYTHON="$venv/bin/python"
  fi
  # shellcheck disable=SC2034
  tsr=("$TSR_PYTHON" -m tsr_jax.main)
}
