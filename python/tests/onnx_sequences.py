"""ONNX's running product, and its normalisation by the variance, in terms of Tenon's."""

import tenon


def mean_variance_normalization(call, x, axes=(0, 2, 3), epsilon=1e-9):
    deviation, mean = call(tenon.variance, x, axes=axes, correction=0, keepdims=True, root=True)
    deviation = call(tenon.elemwise, deviation, epsilon, mode="add")
    return call(tenon.elemwise, call(tenon.elemwise, x, mean, mode="sub"), deviation, mode="div")


COUNTERPARTS = {
    "CumProd": lambda call, x, axis, **flags: call(tenon.cumprod, x, axis=axis.item(), **flags),
    "MeanVarianceNormalization": mean_variance_normalization,
}


def exclusion(_case):
    return None
