"""The learned detector in ONNX: a scene of any size in, boxes and their scores out."""

import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from tsr_jax.errors import UserError
from tsr_jax.export import graphs
from tsr_jax.scenes import pyramid, sign_net
from tsr_jax.scenes.detectors import learned
from tsr_jax.scenes.pipeline import Detector


def _along(axis: int, name: str) -> str:
    """Where the tiles of `level` start along an axis, and the pixels that each takes."""
    return f"""
        @ = Shape <start = {axis}, end = {axis + 1}> (level)
        @_inner = Sub (@, halos)
        @_limit = Max (@_inner, one)
        @_end = Squeeze (@_limit)
        @_row = Range (zero, @_end, step)
        @_starts = Unsqueeze (@_row, second_axis)
        @_all = Add (@_starts, in_tile)
        @_last = Sub (@, one)
        @_taken = Min (@_all, @_last)
    """.replace("@", name)


def to_onnx(detector: Detector) -> onnx.ModelProto:
    config, side = detector.config, pyramid.TILE
    if not isinstance(config, learned.Config):
        raise UserError("only the learned detector can be exported: ONNX cannot trace outlines")
    cells = (
        np.indices((side // sign_net.STRIDE,) * 2).reshape(2, -1).T[:, ::-1] + 0.5
    ) * sign_net.STRIDE

    def answer(tile: Array, place: Array) -> tuple[Array, Array]:
        """`place` is the tile's x and y, the level's width and height, and its scale."""
        boxes, scores = learned.scan(config.network, detector.params, tile[None])
        is_own = pyramid.is_own(cells.astype(np.float32), place[None, :2], place[None, 2:4])
        start = jnp.concatenate([place[:2], place[:2]])[None]
        return (boxes.reshape(-1, 4) + start) * place[4], jnp.where(is_own, scores.reshape(-1), 0)

    text = f"""
        detector (uint8[height, width, 3] image) => (float[signs, 4] boxes, float[signs] scores)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 most = {{100000}},
         int64 side = {{{side}}}, int64 step = {{{pyramid.STEP}}},
         int64 halos = {{{2 * pyramid.HALO}}},
         int64 halvable = {{{2 * pyramid.SMALLEST}}}, bool yes = {{1}}, float half = {{0.5}},
         int64[1] first_axis = {{0}}, int64[1] second_axis = {{1}},
         int64[5] of_x = {{1, 0, 0, 0, 0}}, int64[1, 1, 5] of_y = {{0, 1, 0, 0, 0}},
         int64[2] no_place = {{0, 0}}, int64[4] as_tiles = {{-1, {side}, {side}, 3}},
         int64[2] as_places = {{-1, 5}}, int64[3] as_boxes = {{1, -1, 4}},
         int64[3] as_scores = {{1, 1, -1}},
         float[1, 1, 4] no_box = {{0, 0, 0, 0}}, float[1, 1, 1] no_score = {{0}},
         float overlap = {{{config.overlap}}}, float threshold = {{{config.threshold}}}>
        {{
            in_tile = Range (zero, side, one)
            bytes = Transpose <perm = [2, 0, 1]> (image)
            batch = Unsqueeze (bytes, first_axis)
            pixels = Cast <to = 1> (batch)
            last, last_scale, all_boxes, all_scores = Loop (
                most, yes, pixels, second_axis, no_box, no_score) <
                body = levels (int64 index, bool going, float[1, 3, h, w] level, int64[1] scale,
                               float[1, before, 4] old_boxes, float[1, 1, before] old_scores)
                => (bool goes_on, float[1, 3, h2, w2] halved, int64[1] doubled,
                    float[1, after, 4] new_boxes, float[1, 1, after] new_scores)
                {{
                    {_along(2, "rows")}
                    {_along(3, "columns")}
                    planes = Squeeze (level, first_axis)
                    bands = Gather <axis = 1> (planes, rows_taken)
                    grid = Gather <axis = 3> (bands, columns_taken)
                    ordered = Transpose <perm = [1, 3, 2, 4, 0]> (grid)
                    tiles = Reshape (ordered, as_tiles)
                    xs = Mul (columns_starts, of_x)
                    down = Unsqueeze (rows_starts, second_axis)
                    ys = Mul (down, of_y)
                    starts = Add (xs, ys)
                    common = Concat <axis = 0> (no_place, columns, rows, scale)
                    whole = Add (starts, common)
                    listed = Reshape (whole, as_places)
                    places = Cast <to = 1> (listed)
                    tile_boxes, tile_scores = Scan (tiles, places)
                    level_boxes = Reshape (tile_boxes, as_boxes)
                    level_scores = Reshape (tile_scores, as_scores)
                    new_boxes = Concat <axis = 1> (old_boxes, level_boxes)
                    new_scores = Concat <axis = 2> (old_scores, level_scores)
                    means = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (level)
                    raised = Add (means, half)
                    halved = Floor (raised)
                    doubled = Mul (scale, two)
                    shorter = Min (rows, columns)
                    is_large = GreaterOrEqual (shorter, halvable)
                    goes_on = Squeeze (is_large)
                }}>
            kept = NonMaxSuppression (all_boxes, all_scores, most, overlap, threshold)
            chosen = Gather <axis = 1> (kept, two)
            every_box = Squeeze (all_boxes, first_axis)
            every_score = Squeeze (all_scores)
            boxes = Gather (every_box, chosen)
            scores = Gather (every_score, chosen)
        }}"""
    return graphs.assembled(text, graphs.converted(answer, (side, side, 3), (5,)))
