"""Every verb as a whole process, on small and large inputs: with empty caches, and then again.

python benchmarks/sweep_commands.py FOLDER/OF/SETS FOLDER/FOR/INPUTS [PATTERN]

With a pattern it times only the commands that match, and saves nothing.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common

TRAIN = "train --config=compact:fast --data=crops300 --config.train.steps=20"
COMMANDS = (
    "predict crops1",
    "predict crops3000",
    "predict crops100000",
    "predict photos",
    "compare photos/0.jpg photos/1.jpg",
    "detect scenes/0.jpg",
    "detect scenes",
    "detect scenes --output=NEW",
    "detect photos",
    "detect drive.mp4",
    "detect drive.mp4 --output=NEW",
    "inspect --data=crops300",
    "inspect --data=crops100000",
    "prepare --config=compact --data=crops100000",
    "enroll --data=crops300 --output=NEW",
    "enroll --data=crops100000 --output=NEW",
    f"{TRAIN} --workdir=NEW",
    "evaluate --model=RUN --data=crops3000",
    "evaluate --model=RUN --data=crops100000",
    "evaluate --model=RUN --data=crops3000 --robustness",
    "export --output=NEW.onnx",
    "export --detector --output=NEW.onnx",
    "report RUN --output=NEW.html",
)


def timed(command: str, inputs: Path, cache: str) -> tuple[float, float, int]:
    """Seconds, seconds on all cores together, and the peak megabytes of the largest process."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        words = [w.replace("RUN", "run").replace("NEW", f"{scratch}/new") for w in command.split()]
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "tsr_jax.main", *words],
            cwd=inputs,
            env=os.environ | {"TSR_CACHE": cache},
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(f"tsr {command} failed: {log.read()}")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main(sets: str, folder: str, pattern: str = "") -> None:
    inputs, rows = Path(folder), []
    # Apart, because a child's peak memory starts from its parent's.
    subprocess.check_call(
        [sys.executable, Path(__file__).with_name("sweep_inputs.py"), sets, inputs]
    )
    for command in filter(re.compile(pattern).search, COMMANDS):
        with tempfile.TemporaryDirectory() as cache:
            if "RUN" in command and not (inputs / "run/evaluation.json").exists():
                timed(f"{TRAIN} --workdir=RUN", inputs, f"{cache}/other")
            (cold, _, peak), (warm, busy, _) = (timed(command, inputs, cache) for _ in range(2))
        common.noted(rows, command=command, cold=cold, warm=warm, cores=busy / warm, peak_mb=peak)
    if not pattern:
        common.save("sweep_commands", rows, ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
