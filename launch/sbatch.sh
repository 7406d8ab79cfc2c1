# shellcheck shell=bash
# Sourced by slurm.sh and sweep.sh: the Slurm options that they share, and submitting a job.

# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

account="${TSR_ACCOUNT:-}" partition="${TSR_PARTITION:-}" modules="${TSR_MODULES:-}"
nodes=1 gpus=1 tasks="" cpus=8 memory=32G time=4:00:00 notice=180 logs=runs/slurm
sbatch_options=()

# Fails if the argument is not one of these options.
take_slurm_option() {
  case "$1" in
    --account=* | --partition=* | --modules=* | --memory=* | --time=* | --logs=*) ;;
    --nodes=* | --gpus=* | --tasks=* | --cpus=* | --notice=*)
      [[ "${1#*=}" =~ ^(0|[1-9][0-9]*)$ ]] || fail "${1%%=*} must be a whole number" ;;
    --sbatch=*) sbatch_options+=("${1#*=}"); return ;;
    *) return 1 ;;
  esac
  local name="${1%%=*}"
  printf -v "${name#--}" %s "${1#*=}"
}

# Gets this machine ready to prepare runs, and sets `distributed` to the flag that they need.
set_up_slurm() {
  local names
  if [[ -z "$dry_run" ]]; then
    command -v sbatch >/dev/null || fail "sbatch is not on PATH: run this on a login node"
  fi
  if [[ -n "$modules" ]]; then
    read -ra names <<<"$modules"
    [[ -n "$dry_run" ]] || command -v module >/dev/null || fail "there is no module command here"
    set +u # Module systems read variables that are not set.
    run module load "${names[@]}"
    set -u
  fi
  if ((gpus)); then find_tsr cuda; else find_tsr ""; fi
  # Under Slurm, JAX gives each process of a distributed job one GPU.
  tasks="${tasks:-$((nodes > 1 && gpus ? gpus : 1))}"
  ((nodes * tasks == 1 || gpus == 0 || tasks == gpus)) || fail "--tasks must equal --gpus"
  distributed=()
  # shellcheck disable=SC2034
  ((nodes * tasks == 1)) || distributed=(--distributed)
}

# submit NAME LOG COMMAND...
submit() {
  local options=(
    --parsable --export=ALL --requeue "--signal=TERM@$notice" --open-mode=append
    "--job-name=$1" "--output=$logs/$2" "--time=$time" "--mem=$memory"
    "--nodes=$nodes" "--ntasks-per-node=$tasks" "--cpus-per-task=$cpus"
    ${account:+"--account=$account"} ${partition:+"--partition=$partition"}
  )
  ((gpus == 0)) || options+=("--gres=gpu:$gpus")
  run mkdir -p -- "$logs"
  run sbatch "${options[@]}" ${sbatch_options[@]+"${sbatch_options[@]}"} \
    "$root/launch/slurm_job.sh" "$modules" "${@:3}"
}
