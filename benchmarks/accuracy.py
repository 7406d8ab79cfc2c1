"""Trains a config through the command line, and records its accuracy and its time.

python benchmarks/accuracy.py siamese_vgg --data=PATH/TO/gtsrb
python benchmarks/accuracy.py siamese_vgg:demo
"""

import json
import subprocess
import sys
import tempfile
import time

import common


def main(config: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as workdir:
        command = [sys.executable, "-m", "tsr_jax.main", f"--config={config}", *flags]
        start = time.perf_counter()
        output = subprocess.check_output([*command, f"--workdir={workdir}", "--format=json"])
        seconds = round(time.perf_counter() - start)
    figures = {name: v for name, v in json.loads(output).items() if not isinstance(v, list)}
    row = {"config": config, "seconds": seconds, **figures}
    print(row)
    common.save(config.replace(":", "-"), [row], ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
