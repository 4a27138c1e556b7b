"""ONNX's arithmetic, norms, pooling and optimisers in terms of Tenon's."""

import functools

import numpy as np
import onnx

import tenon


def elemwise(mode):
    return lambda call, *operands: call(tenon.elemwise, *operands, mode=mode)


def folded(mode):
    return lambda call, *operands: functools.reduce(
        functools.partial(elemwise(mode), call), operands[1:], call(tenon.relayout, operands[0])
    )


def power(call, x, y):
    """The exponent may have another dtype, in which these are whole numbers."""
    return call(tenon.elemwise, x, call(tenon.relayout, y, dtype=x.dtype), mode="pow")


def clip(call, x, low=None, high=None):
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return call(tenon.elemwise, x, low, high, mode="clamp")


def gelu(call, x, approximate="none"):
    return call(tenon.elemwise, x, mode="gelu_tanh" if approximate == "tanh" else "gelu")


def swiglu(call, a, b, alpha=1):
    """a * sigmoid(alpha * a) is silu(alpha * a) / alpha."""
    mul = elemwise("mul")
    return call(tenon.elemwise, mul(call, a, alpha), mul(call, b, 1 / alpha), mode="swiglu")


def modulo(call, a, b, fmod=0):
    return call(tenon.elemwise, a, b, mode="fmod" if fmod else "remainder")


def bit_shift(call, a, b, direction):
    return call(tenon.elemwise, a, b, mode=f"shift_{direction.lower()}")


def is_inf(call, x, detect_negative=1, detect_positive=1):
    if detect_negative and detect_positive:
        return call(tenon.elemwise, x, mode="isinf")
    return call(tenon.elemwise, x, np.inf if detect_positive else -np.inf, mode="equal")


def hard_sigmoid(call, x, alpha=0.2, beta=0.5):
    """Tenon's is clamp(x / 6 + 1 / 2, 0, 1)."""
    return elemwise("hardsigmoid")(call, elemwise("fma")(call, x, 6 * alpha, 6 * beta - 3))


def selu(call, x, alpha=1.6732632, gamma=1.0507010):
    return elemwise("mul")(call, elemwise("elu")(call, x, alpha), gamma)


def celu(call, x, alpha=1):
    return selu(call, elemwise("div")(call, x, alpha), 1, alpha)


def cast(call, x, to, saturate=1):
    """`saturate` concerns only the 8-bit floats."""
    return call(tenon.relayout, x, dtype=onnx.helper.tensor_dtype_to_np_dtype(to))


def expand(call, x, shape):
    return call(tenon.relayout, np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))))


def tile(call, x, repeats):
    spaced = np.expand_dims(x, tuple(range(0, 2 * x.ndim, 2)))
    view = np.broadcast_to(spaced, np.column_stack([repeats, x.shape]).ravel())
    return call(tenon.relayout, view, row_major=True).reshape(repeats * x.shape)


def constant_of_shape(call, shape, value):
    return call(tenon.fill, shape.tolist(), value.item(), dtype=value.dtype)


def arange(call, *limits):
    return call(tenon.arange, *(x.item() for x in limits), dtype=limits[0].dtype)


def reduce(mode, before="identity", after="identity"):
    def run(call, x, axes=None, keepdims=1, noop_with_empty_axes=0):
        axes = [] if axes is None else axes.tolist()
        axes = axes if axes or noop_with_empty_axes else None
        terms = call(tenon.elemwise, x, mode=before)
        result = call(tenon.reduce, terms, mode=mode, axes=axes, keepdims=keepdims)
        return call(tenon.elemwise, result, mode=after)

    return run


def softmax_cross_entropy(call, x, labels, weights=None, reduction="mean", ignore_index=-100):
    options = {"axis": 1, "ignore_index": ignore_index, "reduction": reduction}
    loss = call(tenon.cross_entropy, x, labels, weight=weights, **options)
    return call(tenon.relayout, loss, dtype=x.dtype), call(tenon.softmax, x, axis=1, log=True)


def layer_norm(function):
    return lambda call, *inputs, axis=-1, epsilon=1e-5: call(
        function, *inputs, axis=axis, eps=epsilon
    )


def batch_norm(call, x, weight, bias, mean, var, epsilon=1e-5, momentum=0.9, training_mode=0):
    options = {"training": training_mode, "momentum": 1 - momentum, "eps": epsilon}
    # ONNX's running variance follows the biased variance, which is this much of the unbiased.
    biased = 1 - x.shape[1] / x.size if training_mode else 1
    running = {"running_mean": mean, "running_var": var / biased}
    y, _, _, *moved = call(tenon.batch_norm, x, weight, bias, **running, **options)
    return (y, moved[0], moved[1] * biased) if training_mode else y


def group_norm(call, x, weight, bias, num_groups=None, epsilon=1e-5):
    return call(tenon.group_norm, x, weight, bias, groups=num_groups or x.shape[1], eps=epsilon)


def same_padding(x, window, stride, dilation, is_upper):
    extents = np.array(x.shape[2:])
    reach = (np.array(window) - 1) * dilation + 1
    total = np.maximum((-(-extents // stride) - 1) * stride + reach - extents, 0)
    before = total // 2 if is_upper else total - total // 2
    return [*before, *(total - before)]


def pool(call, x, kernel_shape, strides=1, dilations=1, pads=0, auto_pad="NOTSET", **options):
    if auto_pad.startswith("SAME"):
        pads = same_padding(x, kernel_shape, strides, dilations, auto_pad == "SAME_UPPER")
    window = {"window": kernel_shape, "stride": strides, "dilation": dilations, "padding": pads}
    return call(tenon.pooling, x, **window, **options)


def max_pool(call, x, storage_order=0, **attributes):
    y, index = pool(call, x, **attributes, return_index=True)
    if storage_order:
        index = np.ravel_multi_index(np.unravel_index(index, x.shape[2:]), x.shape[2:], order="F")
    planes = np.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    return y, planes * x[0, 0].size + index


def average_pool(call, x, count_include_pad=0, **attributes):
    return pool(call, x, **attributes, mode="average", count_padding=count_include_pad)


def dropout(call, x, ratio=0.5, training=False, seed=0):
    options = {"probability": float(ratio) if training else 0, "seed": seed}
    mask = call(tenon.dropout_backward, np.ones_like(x), **options) != 0
    return call(tenon.dropout, x, **options), mask


def lists_of(tensors, count):
    length = len(tensors) // count
    return [list(tensors[i * length : (i + 1) * length]) for i in range(count)]


def adam(call, rate, step, *tensors, alpha, beta, epsilon, norm_coefficient):
    """Its decay is a part of the gradient. At step 0 it corrects no bias, as after very many."""
    assert step == 0
    weights, grads, *state = lists_of(tensors, 4)
    fma = elemwise("fma")
    grads = [fma(call, w, norm_coefficient, g) for w, g in zip(weights, grads, strict=True)]
    options = {"beta1": alpha, "beta2": beta, "eps": epsilon, "weight_decay": 0}
    new = call(tenon.adamw, weights, grads, *state, learning_rate=rate, step=10**9, **options)
    return *new.new_weights, *new.new_momenta, *new.new_variances


def momentum(call, rate, step, *tensors, alpha, beta, mode, norm_coefficient):
    """`beta` dampens the gradient, but only after step 0."""
    assert step == 0 or beta == 1
    options = {"momentum": alpha, "weight_decay": norm_coefficient, "nesterov": mode == "nesterov"}
    new = call(tenon.sgd, *lists_of(tensors, 3), learning_rate=rate, **options)
    return *new.new_weights, *new.new_momenta


SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Erf Exp Floor
               Greater HardSwish IsNaN Less Log Mish Mul Neg Reciprocal Relu Round Sigmoid Sign
               Sin Sinh Softplus Sqrt Sub Tan Tanh Where"""
COUNTERPARTS = {op: elemwise(op.lower()) for op in SAME_NAME.split()} | {
    "Adam": adam,
    "And": elemwise("logical_and"),
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "BitShift": bit_shift,
    "BitwiseAnd": elemwise("bitwise_and"),
    "BitwiseNot": elemwise("bitwise_not"),
    "BitwiseOr": elemwise("bitwise_or"),
    "BitwiseXor": elemwise("bitwise_xor"),
    "Cast": cast,
    "Celu": celu,
    "Clip": clip,
    "Concat": lambda call, *parts, axis: call(tenon.concat, parts, axis=axis),
    "ConstantOfShape": constant_of_shape,
    "Dropout": dropout,
    "Elu": lambda call, x, alpha=1: call(tenon.elemwise, x, alpha, mode="elu"),
    "Expand": expand,
    "Gelu": gelu,
    "GlobalAveragePool": lambda call, x: call(tenon.pooling, x, mode="average"),
    "GlobalMaxPool": lambda call, x: call(tenon.pooling, x, mode="max"),
    "GreaterOrEqual": elemwise("greater_equal"),
    "GroupNormalization": group_norm,
    "HardSigmoid": hard_sigmoid,
    "InstanceNormalization": group_norm,
    "IsInf": is_inf,
    "LayerNormalization": layer_norm(tenon.layer_norm),
    "LeakyRelu": lambda call, x, alpha=0.01: call(tenon.elemwise, x, alpha, mode="leaky_relu"),
    "LessOrEqual": elemwise("less_equal"),
    "LogSoftmax": lambda call, x, axis=-1: call(tenon.softmax, x, axis=axis, log=True),
    "Max": folded("max"),
    "MaxPool": max_pool,
    "Min": folded("min"),
    "Mod": modulo,
    "Momentum": momentum,
    "Not": elemwise("logical_not"),
    "Or": elemwise("logical_or"),
    "PRelu": elemwise("leaky_relu"),
    "Pow": power,
    "RMSNormalization": layer_norm(tenon.rms_norm),
    "Range": arange,
    "ReduceL1": reduce("sum", before="abs"),
    "ReduceL2": reduce("sum_of_squares", after="sqrt"),
    "ReduceLogSum": reduce("sum", after="log"),
    "ReduceLogSumExp": reduce("log_sum_exp"),
    "ReduceMax": reduce("max"),
    "ReduceMean": reduce("mean"),
    "ReduceMin": reduce("min"),
    "ReduceProd": reduce("product"),
    "ReduceSum": reduce("sum"),
    "ReduceSumSquare": reduce("sum_of_squares"),
    "Selu": selu,
    "Softmax": lambda call, x, axis=-1: call(tenon.softmax, x, axis=axis),
    "SoftmaxCrossEntropyLoss": softmax_cross_entropy,
    "Sum": folded("add"),
    "SwiGLU": swiglu,
    "Swish": lambda call, x, alpha=1: swiglu(call, x, np.ones_like(x), alpha),
    "Tile": tile,
    "Transpose": lambda call, x, perm=None: call(tenon.relayout, x.transpose(perm), row_major=True),
    "Xor": elemwise("logical_xor"),
}


def exclusion(case):
    op, inputs = case.op, case.inputs
    if op == "Dropout" and len(inputs) == 3 and inputs[2] and inputs[1] > 0:
        return "the expected mask comes from NumPy's generator"
    if op == "MaxPool" and inputs[0].dtype.kind != "f":
        return "Pooling takes only floats"
    if op in ("ReduceMax", "ReduceMin") and inputs[0].size == 0:
        return "the max or min of nothing is an error, as in PyTorch"
    if case.name.startswith(("test_logsoftmax_small_log_probability", "test_sce_small_loss")):
        return "as in PyTorch, terms of a softmax below the rounding of its largest are lost"
    if case.name.endswith("dilations_large_count_include_pad_is_1_ceil_mode_is_True"):
        return "as in ONNX Runtime, the overhang of ceil_mode does not count as padding"
    return None
