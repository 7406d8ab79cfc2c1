import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from support import load, noise, open_at, write
from tensorboardX.record_writer import RecordWriter

from tsr_jax.data import images
from tsr_jax.data.split import fingerprint
from tsr_jax.errors import UserError

importlib.import_module("tsr_jax.tfds")


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    return tmp_path / "tfds"


def prepare(name, source, data_dir):
    return tfds.data_source(name, data_dir=data_dir, builder_kwargs={"source": source})


def test_a_builder_gives_the_sets_pixels_and_reads_back_as_the_same_data(gtsrb, data_dir):
    example = prepare("tsr_gtsrb", gtsrb, data_dir)["test"][23]
    original = images.read(gtsrb / "GTSRB/Final_Test/Images/00023.ppm")
    np.testing.assert_array_equal(example["image"], original)
    assert example["label"] == 14
    assert open_at("tfds:tsr_gtsrb").classes == open_at(gtsrb).classes
    assert fingerprint(load("tfds:tsr_gtsrb")) == fingerprint(load(gtsrb))
    assert "tensorflow" not in sys.modules


def test_tt100ks_classes_are_those_of_the_copy(tmp_path, data_dir, gtsrb):
    with pytest.raises(UserError, match="not tt100k"):
        prepare("tsr_tt100k", gtsrb, data_dir)
    prepare("tsr_tt100k", write(tmp_path / "crops", "pl40/1_0.png", "pl5/1_1.png"), data_dir)
    assert tfds.builder("tsr_tt100k", data_dir=data_dir).info.features["label"].names == [
        "pl5",
        "pl40",
    ]


class Pets(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "photo": tfds.features.Image(),
            "kind": tfds.features.ClassLabel(names=["dog", "cat"]),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(False), "test": self._generate_examples(True)}

    def _generate_examples(self, secret):
        for i in range(10):
            path = write(Path(self.data_dir).parent / "files", f"{i}.png") / f"{i}.png"
            yield i, {"photo": path, "kind": -1 if secret else int(i == 3)}


def as_tfrecord(builder):
    """What the same set looks like when TensorFlow has prepared it."""
    for split, info in builder.info.splits.items():
        writer = RecordWriter(str(info.filepaths[0]).replace("array_record", "tfrecord"))
        source = builder.as_data_source(
            split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
        for index in range(len(source)):
            writer.write(source[index])
        writer.close()
        info.filepaths[0].unlink()
    path = Path(builder.data_dir, "dataset_info.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fileFormat": "tfrecord"}))


@pytest.mark.parametrize("convert", [False, True])
def test_any_prepared_classification_set_is_read(data_dir, convert):
    builder = Pets(data_dir=data_dir, file_format="array_record")
    builder.download_and_prepare()
    if convert:
        as_tfrecord(builder)
    dataset = open_at("tfds:pets")
    assert (dataset.label_set, list(dataset.splits)) == ("custom", ["train"])
    [cat] = [sample for sample in dataset.splits["train"] if sample.label == "cat"]
    np.testing.assert_array_equal(dataset.read(cat.path), noise("3.png"))
    assert sum(map(len, load("tfds:pets"))) == 10


def test_a_set_that_is_not_prepared_is_explained(data_dir):
    with pytest.raises(UserError, match="has not prepared 'mnist'"):
        open_at("tfds:mnist")
