# shellcheck shell=bash
# Sourced by the other scripts: ensure_venv EXTRAS makes .venv and installs the project into it.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"

ensure_venv() {
  local extras="$1" python="${PYTHON:-python3}"
  local stamp="$venv/.installed-$extras" wanted
  wanted="$root $(cat "$root/pyproject.toml" "$root/setup.py" | cksum)"
  if [[ -f "$stamp" && "$(cat "$stamp")" == "$wanted" ]]; then
    return
  fi
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      echo "tsr needs Python 3.11 or later: set PYTHON to one." >&2
      exit 2
    fi
    "$python" -m venv "$venv" >&2
  fi
  echo "Installing into $venv" >&2
  "$venv/bin/python" -m pip install --quiet --editable "$root${extras:+[$extras]}" >&2
  echo "$wanted" >"$stamp"
}
