#!/usr/bin/env bash
# Runs tsr with these arguments, after installing it into .venv if need be.
# TSR_EXTRAS=cuda or TSR_EXTRAS=tpu installs JAX for that accelerator.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

find_tsr ""
exec "${tsr[@]}" "$@"
