"""ONNX's recurrent layers in terms of Tenon's."""

from functools import partial

import numpy as np

import tenon

# Where each of Tenon's gates is among ONNX's.
GATES = {"lstm": [0, 2, 3, 1], "gru": [1, 0, 2]}


def layer(cell, call, x, w, r, b=None, lengths=None, *states, direction="forward", **more):
    def reordered(array):
        gates = np.split(array, len(GATES[cell]), axis=1)
        return np.concatenate([gates[i] for i in GATES[cell]], axis=1)

    def swapped(array):
        """With `layout`, the batch comes first."""
        return array.swapaxes(0, 1) if more.get("layout") and array is not None else array

    biases = [None, None] if b is None else map(reordered, np.split(b, 2, axis=1))
    inputs = swapped(x), reordered(w), reordered(r), *biases, *map(swapped, states)
    options = {"lengths": lengths, "reverse": direction == "reverse"}
    dst, *finals, _ = call(getattr(tenon, cell), *inputs, **options)
    dst = dst.reshape(*dst.shape[:2], len(w), -1)
    return dst.swapaxes(0, 1) if more.get("layout") else dst.swapaxes(1, 2), *map(swapped, finals)


COUNTERPARTS = {"LSTM": partial(layer, "lstm"), "GRU": partial(layer, "gru")}


def _forms_agree(w, r, b=None):
    """ONNX's two forms of GRU do if all units have one reset gate, and it scales no bias."""
    size = r.shape[2]
    biases = np.zeros((len(w), 6 * size)) if b is None else b
    resets = (x[:, size : 2 * size] for x in (w, r, biases, biases[:, 3 * size :]))
    return all((x == x[:, :1]).all() for x in resets) and not biases[:, 5 * size :].any()


def exclusion(case):
    if case.op == "LSTM":
        return "there are no peepholes" if len(case.inputs) > 7 else None
    if case.attributes.get("linear_before_reset") or _forms_agree(*case.inputs[1:4]):
        return None
    return "the reset gate comes after the product"
