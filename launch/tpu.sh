#!/usr/bin/env bash
# usage: launch/tpu.sh --name=TPU --zone=ZONE [OPTIONS] --config=NAME[:PRESET] [flags of tsr train]
#
# Copies this checkout to every worker of a Cloud TPU VM, installs it, and starts the run there in
# the background. The same command resumes a run. Paths other than the config's are the workers'.
#
#   --name=TPU, --zone=ZONE, --project=ID   or TSR_TPU, TSR_ZONE and TSR_PROJECT
#   --create=TYPE --runtime=VERSION         makes the VM if there is none, such as v5litepod-16.
#                                           It is billed until you delete it
#   --spot                                  makes it a spot VM, which needs --workdir=gs://...
#   --dry-run                               prints the commands, and does nothing
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

name="${TSR_TPU:-}" zone="${TSR_ZONE:-}" project="${TSR_PROJECT:-}"
create="" runtime="" spot="" config="" workdir="" flags=()
for argument in "$@"; do
  case "$argument" in
    -h | --help) show_help ;;
    --dry-run) dry_run=yes ;;
    --spot) spot=yes ;;
    --name=* | --zone=* | --project=* | --create=* | --runtime=* | --config=*)
      option="${argument%%=*}"
      printf -v "${option#--}" %s "${argument#*=}" ;;
    --workdir=*) workdir="${argument#*=}" flags+=("$argument") ;;
    *) flags+=("$argument") ;;
  esac
done
[[ -n "$name" && -n "$zone" && -n "$config" ]] || fail "give --name, --zone and --config"
[[ "${create:+given}" == "${runtime:+given}" ]] || fail "--create and --runtime go together"
[[ -z "$spot" || "$workdir" == gs://* ]] || fail "a spot VM loses its disk: give --workdir=gs://..."
[[ -n "$dry_run" ]] || command -v gcloud >/dev/null || fail "gcloud is not on PATH"

scratch="$(mktemp -d)"
trap 'rm -r "$scratch"' EXIT
contents=(-C "$root" tsr_jax configs launch/tpu_worker.sh pyproject.toml setup.py README.md)
if [[ -f "${config%.py*}.py" && "$config" == *.py* ]]; then
  file="${config%.py*}.py"
  run mkdir "$scratch/own"
  run cp -- "$file" "$scratch/own/"
  contents+=(-C "$scratch" own) config="tsr/own/$(basename -- "$file")${config##*.py}"
fi
run tar -czf "$scratch/tsr.tar.gz" --exclude=__pycache__ "${contents[@]}"

vm() { run gcloud compute tpus tpu-vm "$@" "--zone=$zone" ${project:+"--project=$project"}; }
on_workers() { vm ssh "$name" --worker=all "--command=$1"; }

if [[ -n "$create" ]] && { [[ -n "$dry_run" ]] || ! vm describe "$name" &>/dev/null; }; then
  vm create "$name" "--accelerator-type=$create" "--version=$runtime" ${spot:+--spot}
fi
vm scp "$scratch/tsr.tar.gz" "$name:" --worker=all
flags+=("--config=$config")
# No worker starts until all are ready, or the first would wait for the others in vain.
on_workers "flock -n tsr.lock tar -xzf tsr.tar.gz --one-top-level=tsr || { echo a run is going on >&2; exit 2; }"
on_workers "$(quoted bash tsr/launch/tpu_worker.sh prepare "${flags[@]}")"
on_workers "$(quoted bash tsr/launch/tpu_worker.sh start "${flags[@]}")"
echo "To watch it: $(dry_run=yes on_workers "tail -f tsr.log")" >&2
