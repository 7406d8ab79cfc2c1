"""The launchers under a real Slurm of one node, in a network of its own that has only loopback.

It needs root, and Debian's slurm-wlm, munge and iproute2.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import train_arguments

from tsr_jax.training import history

LAUNCH = Path(__file__).parents[1] / "launch"
PROGRAMS = ("slurmctld", "slurmd", "munged", "ip", "unshare", "nsenter")
SMALL = ("--gpus=0", "--cpus=1", "--memory=100M")
CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={0}/munge.socket,cred_expire=10
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
SlurmctldLogFile={0}/slurmctld.log
SlurmdLogFile={0}/slurmd.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=60
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2
"""

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, PROGRAMS)) or os.geteuid() != 0, reason="needs root and Slurm"
)


def wait_for(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """Runs a command in the cluster's network, and gives its output."""
    home = tmp_path_factory.mktemp("slurm")
    (home / "slurm.conf").write_text(CONFIG.format(home))
    (home / "key").write_bytes(os.urandom(64))
    own = os.environ | {"SLURM_CONF": str(home / "slurm.conf"), "TSR_PYTHON": sys.executable}
    with contextlib.ExitStack() as stack:

        def serve(*command):
            process = stack.enter_context(subprocess.Popen(command, env=own, cwd=home))
            stack.callback(process.terminate)
            return process.pid

        # The second address is loopback's too: without one, glibc resolves no name for IPv4.
        set_up = (
            "ip link set lo up; ip address add 127.0.0.2/8 dev lo; hostname localhost; touch up"
        )
        holder = serve("unshare", "--net", "--uts", "sh", "-ec", f"{set_up}; exec sleep 7200")
        wait_for((home / "up").exists, 10)
        inside = ("nsenter", f"--target={holder}", "--net", "--uts")

        def call(*command):
            return subprocess.check_output(
                [*inside, *command], env=own, cwd=home, text=True
            ).strip()

        files = ("socket=munge.socket", "key-file=key", "pid-file=munge.pid", "seed-file=seed")
        paths = (f"--{each.replace('=', f'={home}/')}" for each in files)
        serve(*inside, "munged", "--foreground", "--force", *paths)
        wait_for((home / "munge.socket").exists, 10)
        serve(*inside, "slurmctld", "-D")
        serve(*inside, "slurmd", "-D")
        wait_for(lambda: "idle" in call("sinfo"), 60)
        yield call
        call("scancel", "--user=root")
        wait_for(lambda: not call("squeue", "--noheader"), 120)


def test_a_job_is_preempted_and_warned_of_its_time_limit_and_resumes(slurm, gtsrb, tmp_path):
    run, steps = (
        tmp_path / "run",
        ("--config.train.steps=999999", "--config.train.checkpoint_every=999999"),
    )
    job = slurm(
        LAUNCH / "slurm.sh",
        *SMALL,
        "--tasks=2",
        f"--logs={tmp_path}",
        *train_arguments(gtsrb, run, *steps),
    )

    def log():
        text = "".join(path.read_text() for path in tmp_path.glob("*.log"))
        assert not any(fault in text for fault in ("Traceback", "Aborted", "lost touch")), text
        return text

    def wait_for_progress(restarts):
        wait_for(lambda: log().count("resuming") == restarts)
        time.sleep(1)
        rows = len(history.read(run))
        wait_for(lambda: log() and len(history.read(run)) > rows)

    wait_for_progress(0)
    slurm("sbatch", "--partition=high", "--ntasks=2", "--mem=1M", "--wrap=true")
    wait_for_progress(1)
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=3")  # Less than the notice is left.
    wait_for(lambda: "Restarts=2" in slurm("scontrol", "show", "job", job))
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    wait_for_progress(2)
    slurm("scancel", job)
    wait_for(lambda: "JobState=CANCELLED" in slurm("scontrol", "show", "job", job))

    saved, resumed = (re.findall(rf"{text} step (\d+)", log()) for text in ("saved at", "from"))
    assert resumed == saved[:4:2], log()  # Both processes say it, and no step was lost.
    assert (len(saved), "on 2 cpu in 2 processes" in log()) == (6, True)
    assert not slurm("squeue", "--noheader")


def test_a_sweep_runs_as_an_array(slurm, gtsrb, tmp_path):
    runs = ("--config=lyapunov_rbf:demo", f"--data={gtsrb}", "--seeds=0,1", f"--output={tmp_path}")
    slurm(LAUNCH / "sweep.sh", "--slurm", *SMALL, *runs)
    wait_for(lambda: not slurm("squeue", "--noheader"))
    assert len(list(tmp_path.glob("*/evaluation.json"))) == 2
