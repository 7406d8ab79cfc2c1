#!/usr/bin/env bash
# What tpu.sh runs on each worker, in its home folder: tpu_worker.sh prepare|start FLAGS...
set -euo pipefail
python=tsr-venv/bin/python

if [[ "$1" == prepare ]]; then
  # The images' own Python is too old, and uv brings a newer one.
  if [[ ! -x "$python" ]]; then
    python3 -m pip install --quiet --user uv
    python3 -m uv venv --quiet --python 3.12 tsr-venv
  fi
  python3 -m uv pip install --quiet --python "$python" --editable "./tsr[tpu]"
  JAX_PLATFORMS=cpu "$python" -m tsr_jax.main prepare "${@:2}"
else
  # With the platform named, a worker that cannot reach its chips stops, and does not use its CPU.
  JAX_PLATFORMS=tpu,cpu nohup flock -n tsr.lock "$python" -m tsr_jax.main train --distributed \
    "${@:2}" </dev/null >>tsr.log 2>&1 &
fi
