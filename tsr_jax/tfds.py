"""Importing this registers the public crop sets with tensorflow-datasets.

>>> source = tfds.data_source("tsr_gtsrb", split="train")  # doctest: +SKIP
"""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow_datasets as tfds
from PIL import Image

from tsr_jax.data import catalog, crops, sources
from tsr_jax.data.dataset import Dataset, Sample
from tsr_jax.data.prepared import LABEL_SET
from tsr_jax.errors import UserError


class _Signs(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    LABELS: str
    CREDIT: str

    def __init__(self, *, source: str | None = None, **kwargs: Any) -> None:
        """`source` is the path of a copy of the set, in any of its layouts."""
        self._source = source or self.LABELS
        # The default format needs TensorFlow.
        super().__init__(**{**kwargs, "file_format": kwargs.get("file_format") or "array_record"})

    def _info(self) -> tfds.core.DatasetInfo:
        # TT100K's classes differ between copies, and are named when it is read.
        names = [sign.label for sign in catalog.classes(self.LABELS, ())] or None
        features = {
            "image": tfds.features.Image(encoding_format="png"),
            "label": tfds.features.ClassLabel(names=names),
            "group": tfds.features.Text(
                doc="The track, pole or scene: keep each within one split."
            ),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Traffic sign crops in their published splits, with any leaks left in.",
            citation=self.CREDIT,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            metadata=tfds.core.MetadataDict({LABEL_SET: self.LABELS}),
            disable_shuffling=True,  # Shuffling more than 1 GB needs TensorFlow.
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, Any]]]:
        dataset = sources.open_dataset(str(self._source))
        if dataset.label_set != self.LABELS:
            raise UserError(f"{self._source} is {dataset.layout}, and not {self.LABELS}")
        self.info.features["label"].names = [sign.label for sign in dataset.classes]
        return {name: self._generate_examples(dataset, s) for name, s in dataset.splits.items()}

    def _generate_examples(
        self, dataset: Dataset, samples: Sequence[Sample]
    ) -> Iterator[tuple[int, Any]]:
        for index, (path, label, group, box) in enumerate(samples):
            crop, encoded = crops.cut(path, dataset.read(path), box, dataset.context), io.BytesIO()
            Image.fromarray(crop).save(encoded, "PNG", compress_level=1)
            encoded.seek(0)
            yield index, {"image": encoded, "label": label, "group": group}


class TsrGtsrb(_Signs):
    LABELS, CREDIT = "gtsrb", "Stallkamp, Schlipsing, Salmen and Igel, IJCNN 2011"


class TsrBelgiumtsc(_Signs):
    LABELS, CREDIT = "belgiumtsc", "Timofte, Zimmermann and Van Gool, MVA 2011"


class TsrTsrd(_Signs):
    LABELS, CREDIT = "tsrd", "Chinese Traffic Sign Database, NLPR"


class TsrTt100k(_Signs):
    LABELS, CREDIT = "tt100k", "Zhu et al., CVPR 2016; CC BY-NC"
