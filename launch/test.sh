#!/usr/bin/env bash
# Installs what the checks need, then runs ruff, mypy and pytest. Arguments go to pytest.
set -euo pipefail
# shellcheck source=launch/venv.sh
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"

ensure_venv dev
cd "$root"
"$venv/bin/python" -m ruff check .
"$venv/bin/python" -m ruff format --check .
"$venv/bin/python" -m mypy
"$venv/bin/python" -m pytest --numprocesses=2 --dist=loadfile "$@"
