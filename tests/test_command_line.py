import subprocess
import sys

import pytest

from tsr_jax.main import VERBS

DEMO = "--config=siamese_vgg:demo"


@pytest.mark.parametrize("verb", VERBS)
def test_help_explains_each_verb(tsr, verb):
    assert f"  {verb} " in tsr("--help")[1]
    status, output, _ = tsr(verb, "--help")
    assert status == 0
    assert f"usage: tsr {verb}" in output
    assert "--format" in output


def test_help_does_not_wait_for_jax():
    command = [sys.executable, "-X", "importtime", "-m", "tsr_jax.main", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage" in result.stdout
    assert "jaxlib" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "needs a config"),
        ("--config=siamese_vg", "did you mean 'siamese_vgg'"),
        ("--config=siamese_vgg:dmeo", "did you mean 'demo'"),
        ("--config=configs/nope.py", "no config file"),
        (f"{DEMO} --data=~gtsrb", "no data at"),
        (f"{DEMO} --workdir={__file__}/run", "cannot write in"),
        ("--config=siamese_vgg", "--data=PATH"),
        (f"{DEMO} --data=.", "not in a known layout"),
        (f"{DEMO} --data=builtin:101", "from 2 to 100"),
        (f"{DEMO} --wrokdir=x", "did you mean '--workdir'"),
        (f"{DEMO} --format=xml", "table|json|csv"),
        (f"{DEMO} extra", "verb"),
        (f"{DEMO} --config.train.epoch=1", "did you mean 'train.epochs'"),
        (f"{DEMO} --config.train.epochs=many", "epochs"),
        (f"{DEMO} --config.train.epochs=0", "config.train.epochs"),
        (f"{DEMO} --config.train.learning_rate=nan", "finite"),
        (f"{DEMO} --config.train.batch_size=5", "even"),
        (f"{DEMO} --config.encoder.mamba.depths=(1,", "depths"),
        (f"{DEMO} --config.preprocess.size=225", "224"),
        (f"{DEMO} --config.encoder.mamba.scan=fast", "sequential"),
        (f"{DEMO} --config.head=twinsvm", "did you mean 'twin_svm'"),
        ("detect", "at least one photo"),
        ("detect a.mp4 --stride=0", "stride"),
        ("enroll --data=builtin", "--output=DIR"),
        ("export --output=a.txt", ".onnx file"),
        ("predict --model=nowhere sign.png", "no model in nowhere"),
        ("predict --model=nowhere", "at least one image"),
        ("predict --model=nowhere .", "no images in"),
        ("compare one.png", "two image files"),
        ("evaluate --model=nowhere", "--data"),
        ("inspect", "--data"),
        ("inspect --data=tsrd", "nlpr.ia.ac.cn"),
        ("inspect --data=gtsbr", "did you mean 'gtsrb'"),
        ("inspect --data=builtin:2 --sheet=a.pdf", ".png"),
    ],
)
def test_a_mistake_exits_2_with_one_line(tsr, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, output, errors = tsr(*arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not any(tmp_path.iterdir())
