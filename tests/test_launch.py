"""The launchers, with stand-ins for the programs that they call. `test_slurm` has a real Slurm."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[1] / "launch"
AWKWARD = "--data=my signs/$(touch oops);'\"*"
# Notes its arguments, and exits with the status that is set for it.
STAND_IN = """
import json, os, sys
name = os.path.basename(sys.argv[0])
print(json.dumps([name, *sys.argv[1:]]), file=open(os.environ["CALLS"], "a"))
if name == "squeue": print(os.environ["STATE"])
sys.exit(int(os.environ.get("STATUS_" + name, 0)))
"""


@pytest.fixture
def launch(tmp_path):
    """Gives a script's result, and the calls that it made."""
    tools, calls = tmp_path / "tools", tmp_path / "calls"
    tools.mkdir()
    for name in ("sbatch", "srun", "squeue", "scontrol", "module", "gcloud", "tsr"):
        (tools / name).write_text(f"#!{sys.executable} -S{STAND_IN}")
        (tools / name).chmod(0o755)
    own = {"PATH": f"{tools}:{os.environ['PATH']}", "TSR_PYTHON": "tsr", "CALLS": str(calls)}

    def call(script, *arguments, **variables):
        calls.write_text("")
        environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("BASH_FUNC", "SLURM"))
        }
        result = subprocess.run(
            [LAUNCH / script, *arguments],
            cwd=tmp_path,
            env=environment | own | variables,
            capture_output=True,
            text=True,
        )
        assert not (tmp_path / "oops").exists()
        return result, [json.loads(line) for line in calls.read_text().splitlines()]

    return call


def test_the_scripts_pass_shellcheck():
    program = shutil.which("shellcheck", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    files = [*LAUNCH.glob("*.sh"), ".ci/run"]
    result = subprocess.run(
        [program, "-x", *files], cwd=LAUNCH.parent, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    "command",
    [
        ("slurm.sh", "--modules=cuda"),
        ("sweep.sh", "--seeds=0,1"),
        ("sweep.sh", "--slurm"),
        ("tpu.sh", "--name=a", "--zone=b", "--create=v5litepod-8", "--runtime=c"),
    ],
)
def test_a_dry_run_does_nothing_and_help_explains(launch, tmp_path, command):
    result, calls = launch(*command, "--config=compact", "--dry-run")
    assert (result.returncode, calls) == (0, [])
    assert "--config=compact" in result.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"tools", "calls"}
    assert "--dry-run" in launch(command[0], "--help")[0].stdout
    assert launch(*command)[0].returncode == 2


def test_slurm_prepares_and_then_submits_a_process_for_each_gpu(launch):
    options = ("--nodes=2", "--gpus=4", "--partition=big", "--modules=cuda python/3.12")
    _, (module, prepare, sbatch) = launch(
        "slurm.sh", *options, "--config=compact", AWKWARD, TSR_ACCOUNT="lab"
    )
    assert module == ["module", "load", "cuda", "python/3.12"]
    assert prepare[3:] == ["prepare", "--config=compact", AWKWARD]
    assert {"--account=lab", "--partition=big", "--ntasks-per-node=4", "--gres=gpu:4"} < set(sbatch)
    assert sbatch[-4:] == ["train", "--config=compact", AWKWARD, "--distributed"]
    assert "--distributed" not in launch("slurm.sh", "--gpus=8", "--config=compact")[1][-1]
    result, calls = launch("slurm.sh", "--config=typo", STATUS_tsr="2")
    assert (result.returncode, len(calls)) == (2, 1)


@pytest.mark.parametrize(
    ("status", "state", "restarts", "requeued"),
    [
        (143, "RUNNING", 0, True),
        (143, "COMPLETING", 0, False),
        (1, "RUNNING", 0, False),
        (143, "RUNNING", 100, False),
    ],
)
def test_only_a_job_that_was_warned_requeues_itself(launch, status, state, restarts, requeued):
    job = {"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts), "STATE": state}
    result, calls = launch("slurm_job.sh", "", "tsr", STATUS_srun=str(status), **job)
    assert result.returncode == status
    assert (["scontrol", "requeue", "7"] in calls) == requeued


SWEEP = ("--config=compact:fast", "--config=my/own.py", "--seeds=0,1", AWKWARD)
SWEEP += ("--vary=encoder.widths=(8,16) (32,)", "--config.train.epochs=2")


def test_a_sweep_runs_each_combination_in_its_own_folder(launch):
    result, calls = launch("sweep.sh", *SWEEP, STATUS_tsr="1")
    assert result.returncode == 1  # It went on after each failure.
    assert len({tuple(call[:-1]) for call in calls}) == len({call[-1] for call in calls}) == 8
    assert calls[-1][3:-1] == [
        *("train", "--config=my/own.py", AWKWARD, "--config.encoder.widths=(32,)"),
        *("--config.seed=1", "--config.train.epochs=2"),
    ]
    assert len(launch("sweep.sh", *SWEEP, STATUS_tsr="143")[1]) == 1
    assert (
        "share the folder" in launch("sweep.sh", "--config=a", "--data=x/d", "--data=y/d")[0].stderr
    )


def test_an_array_runs_what_the_local_sweep_does(launch):
    sbatch = launch("sweep.sh", *SWEEP, "--slurm", "--at-once=3", "--time=10")[1][-1]
    assert {"--array=0-7%3", "--time=10"} < set(sbatch)
    task = sbatch[sbatch.index(str(LAUNCH / "sweep.sh")) :]
    in_array = [launch(*task, SLURM_ARRAY_TASK_ID=str(index))[1][0] for index in range(8)]
    assert in_array == launch("sweep.sh", *SWEEP)[1]


def test_tpu_workers_get_the_users_config_and_flags_as_they_were_typed(launch, tmp_path):
    (tmp_path / "mine.py").touch()
    place = ("tpu.sh", "--name=pod", "--zone=here")
    _, calls = launch(*place, "--config=mine.py:demo", AWKWARD)
    assert all("--worker=all" in call for call in calls)
    start = shlex.split(calls[-1][-2].removeprefix("--command="))
    assert start[2:] == ["start", AWKWARD, "--config=tsr/own/mine.py:demo"]
    for missing, creates in (("0", False), ("1", True)):
        calls = launch(*place, "--config=a", "--create=b", "--runtime=c", STATUS_gcloud=missing)[1]
        assert any("create" in call for call in calls) == creates
    assert "loses its disk" in launch(*place, "--config=compact", "--spot")[0].stderr
