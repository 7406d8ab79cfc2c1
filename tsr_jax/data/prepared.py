"""Image classification sets that tensorflow-datasets has prepared, read without TensorFlow."""

import functools
import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import read_only_builder
from tensorflow_datasets.proto import tf_example_pb2

from tsr_jax.data import catalog, images, labels
from tsr_jax.data.dataset import CUSTOM, SPLITS, Dataset, Sample
from tsr_jax.data.layouts.paths import SPLIT_NAMES
from tsr_jax.errors import UserError

# The key in a prepared set's metadata under which our own builders say what its labels mean.
LABEL_SET = "tsr_label_set"


class _TfRecords:
    """Random access to TensorFlow's own format, for which tensorflow-datasets has none.

    A record is an 8-byte length, a checksum, the data and another checksum, of 4 bytes each.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._places = []
        for path in paths:
            with open(path, "rb") as file:
                while header := file.read(12):
                    length = int.from_bytes(header[:8], "little")
                    if file.tell() + length > os.fstat(file.fileno()).st_size:
                        raise ValueError(f"{path} is cut short")
                    self._places.append((path, file.tell(), length))
                    file.seek(length + 4, os.SEEK_CUR)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> bytes:
        path, start, length = self._places[index]
        return np.fromfile(path, np.uint8, length, offset=start).tobytes()


def _builder(name: str) -> Any:
    """From files only, so that no builder's code runs and nothing downloads."""
    folder = os.path.expanduser(name)
    if os.path.isfile(os.path.join(folder, "dataset_info.json")):
        return tfds.builder_from_directory(folder)
    try:
        return read_only_builder.builder_from_files(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise UserError(
            f"tensorflow-datasets has not prepared {name!r} here: call tfds.data_source({name!r}) "
            "once, or set TFDS_DATA_DIR to where it is"
        ) from error


def _feature(info: Any, kind: type, name: str) -> str:
    found = [key for key, feature in info.features.items() if isinstance(feature, kind)]
    usual = [*(info.supervised_keys or ()), name]
    chosen = [key for key in usual if key in found][:1] or found
    if len(chosen) != 1:
        raise UserError(f"tfds:{info.name} is no image classification set: it needs one {name}")
    return str(chosen[0])


def _paths(builder: Any, split: str) -> list[str]:
    return list(map(os.fspath, builder.info.splits[split].filepaths))


def _records(builder: Any, split: str) -> Any:
    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        return _TfRecords(_paths(builder, split))
    raw = tfds.decode.DeserializeMethod.RAW_BYTES
    return builder.as_data_source(split, deserialize_method=raw)


def read(name: str) -> Dataset:
    try:
        return _dataset(_builder(name))
    except UserError:
        raise
    except Exception as error:  # Each file format's reader has errors of its own.
        raise UserError(f"cannot read tfds:{name}: {' '.join(str(error).split())}") from error


def _dataset(builder: Any) -> Dataset:
    info = builder.info
    image = _feature(info, tfds.features.Image, "image")
    label = _feature(info, tfds.features.ClassLabel, "label")
    names = [labels.canonical(each) for each in info.features[label].names]
    published = [split for split in info.splits if split in SPLIT_NAMES]
    if not published:
        raise UserError(
            f"tfds:{info.name} has no train or test split: only {', '.join(info.splits)}"
        )
    records = functools.cache(functools.partial(_records, builder))

    def example(split: str, index: int) -> Any:
        return tf_example_pb2.Example.FromString(bytes(records(split)[index])).features.feature

    def read_image(path: str) -> np.ndarray:
        _, split, index = path.rsplit("/", 2)
        encoded = example(split, int(index))[image].bytes_list.value[0]
        return images.decode(io.BytesIO(encoded), path)

    splits: dict[str, list[Sample]] = {name: [] for name in SPLITS}
    for split in published:
        for index in range(len(records(split))):
            values, path = example(split, index), f"tfds:{info.name}/{split}/{index}"
            number = values[label].int64_list.value[0]
            group = b"".join(values["group"].bytes_list.value).decode(errors="replace") or path
            if number >= 0:  # Test labels that are kept secret are -1.
                splits[SPLIT_NAMES[split]].append(Sample(path, names[number], group))
    label_set = (info.metadata or {}).get(LABEL_SET, CUSTOM)
    return Dataset(
        name=info.name,
        layout="tensorflow-datasets",
        origin=os.fspath(builder.data_dir),
        label_set=label_set,
        classes=catalog.classes(label_set, names),
        splits={name: samples for name, samples in splits.items() if samples},
        leaked_groups=catalog.LEAKED_GROUPS.get(label_set, frozenset()),
        read=read_image,
        files=[path for split in published for path in _paths(builder, split)],
    )
