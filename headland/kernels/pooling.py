"""Pooling one more look into each pixel's running maximum and mean."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from headland.kernels.jit import kernel

_LANES = 8


@intrinsic
def _pool_lanes(_: Any, *argument_types: Any) -> Any:
    """The body of `pool`'s scalar loop, for eight features at once.

    Numba leaves so short a loop scalar, and it was then the largest cost after the model.
    """

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        kinds = signature.args[0]
        arguments = [builder.extract_value(packed[0], i) for i in range(len(kinds))]
        old, new, look = (
            context.make_array(kinds[i])(context, builder, arguments[i]).data for i in range(3)
        )
        source, target, seen, width, share, sink = arguments[3:]
        vector = ir.VectorType(ir.FloatType(), _LANES)

        def at(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())

        def load(array: Any, index: Any) -> Any:
            return builder.load(at(array, index), align=4, typ=vector)

        def everywhere(number: Any) -> Any:
            lanes = vector(ir.Undefined)
            for lane in range(_LANES):
                lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
            return lanes

        mean_source, mean_target = builder.add(source, width), builder.add(target, width)
        value, mean = load(look, seen), load(old, mean_source)
        highest = builder.fadd(load(old, source), everywhere(sink))
        highest = builder.select(builder.fcmp_ordered(">", highest, value), highest, value)
        mean = builder.fadd(mean, builder.fmul(builder.fsub(value, mean), everywhere(share)))
        for array, high_index, mean_index in (
            (old, source, mean_source),
            (new, target, mean_target),
        ):
            builder.store(highest, at(array, high_index), align=4)
            builder.store(mean, at(array, mean_index), align=4)

    return types.void(types.StarArgTuple.from_types(argument_types)), emit


@kernel
def pool(state: np.ndarray, pixels: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Add `features` to the rows `pixels` of `state`, and return those rows.

    A row is the running maximum, the running mean, and the count of looks. It starts as zeros.
    """
    width, length = features.shape[1], state.shape[1]
    rows = np.empty((pixels.size, length), np.float32)
    old, new, look = state.reshape(-1), rows.reshape(-1), features.reshape(-1)
    whole = width - width % _LANES
    for i in range(pixels.size):
        source, target, seen = pixels[i] * length, i * length, i * width
        count = old[source + 2 * width] + np.float32(1)
        old[source + 2 * width] = new[target + 2 * width] = count
        share = np.float32(1) / count
        sink = np.float32(0) if count > 1 else np.float32(-np.inf)  # No maximum yet.
        for k in range(0, whole, _LANES):
            _pool_lanes(old, new, look, source + k, target + k, seen + k, width, share, sink)
        for k in range(whole, width):
            value, mean = look[seen + k], old[source + width + k]
            old[source + k] = new[target + k] = max(old[source + k] + sink, value)
            old[source + width + k] = new[target + width + k] = mean + (value - mean) * share
    return rows
