"""A recogniser in ONNX: images of any size in; probabilities, acceptance and embeddings out."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from tsr_jax.config import module_of
from tsr_jax.data import builtin, preprocess
from tsr_jax.errors import TsrError
from tsr_jax.export import graphs
from tsr_jax.recognizer import EMBEDDING, Recognizer


def _resizing(source: str, target: str) -> str:
    """Resizes the last axis and swaps it with the one before: one pass of `images.resize`.

    ONNX's own Resize cannot both cut a margin and antialias. This follows Pillow down to its
    rounding, as one grey level can change which points SURF finds.
    """
    return f"""
        @shape = Shape <start = 3> ({source})
        @lengths = Cast <to = 11> (@shape)
        @length = Squeeze (@lengths)
        @row = Range (half, @length, one)
        @places = Unsqueeze (@row, second_axis)
        @cut = Mul (@length, margin)
        @end = Sub (@length, @cut)
        @start32 = Cast <to = 1> (@cut)
        @end32 = Cast <to = 1> (@end)
        @span32 = Sub (@end32, @start32)
        @start = Cast <to = 11> (@start32)
        @span = Cast <to = 11> (@span32)
        @step = Div (@span, size)
        @steps = Range (half, size, one)
        @along = Mul (@steps, @step)
        @centres = Add (@start, @along)
        @reach = Max (@step, one)
        @offsets = Sub (@places, @centres)
        @distances = Abs (@offsets)
        @far = Div (@distances, @reach)
        @t = Min (@far, two)
        # Keys's cubic is (1 - t) (1 + t - 1.5 t^2) within 1, and (1 - t) (2 - t)^2 / 2 beyond.
        @fall = Sub (one, @t)
        @square = Mul (@t, @t)
        @bend = Mul (@square, minus_three_halves)
        @inner = Sum (one, @t, @bend)
        @rest = Sub (two, @t)
        @rest_squared = Mul (@rest, @rest)
        @outer = Mul (@rest_squared, half)
        @is_inner = Less (@t, one)
        @factor = Where (@is_inner, @inner, @outer)
        @cubic = Mul (@fall, @factor)
        @totals = ReduceSum (@cubic, first_axis)
        @shares = Div (@cubic, @totals)
        @scaled = Mul (@shares, fixed_point)
        @rounded = Round (@scaled)
        @weights = Div (@rounded, fixed_point)
        @exact = MatMul ({source}, @weights)
        @raised = Add (@exact, half)
        @whole = Floor (@raised)
        @levels = Clip (@whole, zero, white)
        {target} = Transpose <perm = [0, 1, 3, 2]> (@levels)
    """.replace("@", f"{target}_")


def to_onnx(recognizer: Recognizer) -> onnx.ModelProto:
    config, calibration = recognizer.config, recognizer.calibration
    size, margin = config.preprocess.size, config.preprocess.margin
    needed = calibration.needed(len(recognizer.classes)).astype(np.float32)

    def answer(pixels: Array) -> tuple[Array, ...]:
        images = preprocess.normalize(config.preprocess, pixels[None])
        vectors = (
            module_of(config.encoder).Encoder(config.encoder).apply(recognizer.variables, images)
        )
        head = module_of(config.head)
        scores = head.scores(config.head, recognizer.heads[EMBEDDING], vectors[EMBEDDING])[0]
        probabilities = jax.nn.softmax(scores / calibration.temperature)
        is_taken = jnp.where((probabilities > 0.5) & (scores >= needed), 1.0, 0.0).max()
        return probabilities, is_taken, vectors[EMBEDDING][0]

    text = f"""
        recognizer (uint8[n, height, width, 3] images)
        => (float[n, {len(needed)}] probabilities, bool[n] accepted, float[n, features] embedding)
        <double zero = {{0}}, double half = {{0.5}}, double one = {{1}}, double two = {{2}},
         double minus_three_halves = {{-1.5}}, double white = {{255}},
         double fixed_point = {{{2**22}}},
         double size = {{{size}}}, double margin = {{{margin!r}}},
         int64[1] first_axis = {{0}}, int64[1] second_axis = {{1}}>
        {{
            bytes = Transpose <perm = [0, 3, 1, 2]> (images)
            planes = Cast <to = 11> (bytes)
            {_resizing("planes", "across")}
            {_resizing("across", "down")}
            small = Cast <to = 1> (down)
            resized = Transpose <perm = [0, 2, 3, 1]> (small)
            probabilities, is_taken, embedding = Scan (resized)
            accepted = Cast <to = 9> (is_taken)
        }}"""
    labels, names = zip(*((sign.label, sign.name) for sign in recognizer.classes), strict=True)
    model = graphs.assembled(
        text, graphs.converted(answer, (size, size, 3)), labels=labels, names=names
    )
    _check(model, recognizer)
    return model


def _check(model: onnx.ModelProto, recognizer: Recognizer) -> None:
    """The converter may mistake an encoder that we have never tried it on."""
    rng = np.random.default_rng(0)
    signs = (builtin.photograph(builtin.draw(design), rng) for design in builtin.DESIGNS[:15])
    images = np.stack([sign[:28, :28] for sign in signs])
    expected, _ = recognizer.judge(recognizer.scores(recognizer.embed(images)))
    if not np.median(np.abs(graphs.run(model, images)[0] - expected).max(1)) < 0.02:
        raise TsrError("ONNX Runtime does not give this model's answers, so it was not exported")
