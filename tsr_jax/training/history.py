"""A run's metrics, in `metrics.jsonl` and as TensorBoard events."""

import json
import time
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from tsr_jax import files

METRICS = "metrics.jsonl"


def read(folder: Path) -> list[dict[str, float]]:
    """The rows so far, without one that a kill cut short."""
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


class History:
    def __init__(self, folder: Path, step: int) -> None:
        """Forgets what came after `step`, as those steps are about to run again."""
        self._path = folder / METRICS
        kept = [json.dumps(row) + "\n" for row in read(folder) if row["step"] <= step]
        files.write_text(self._path, "".join(kept))
        # SummaryWriter writes in a thread, which a full disk would kill and leave us waiting on.
        self._events = RecordWriter(str(folder / f"events.out.tfevents.{time.time():.6f}"))
        self._record(Event(file_version="brain.Event:2"))
        self._record(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def write(self, step: int, values: dict[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._record(Event(step=step, summary=scalar(name, value)))

    def close(self) -> None:
        self._events.close()

    def _record(self, event: Event) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())
        self._events.flush()
