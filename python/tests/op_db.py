"""Runs the samples of PyTorch's own `op_db` with and without the routes, and compares all that a
caller can see: values, dtypes, strides, gradients, changed arguments and exceptions."""

import itertools
import warnings
from dataclasses import dataclass, field
from unittest import mock

from against_torch import torch
from torch.utils._pytree import tree_leaves, tree_map

import tenon.torch

# The import would otherwise lock the switches of torch.backends for the other tests.
with warnings.catch_warnings(), mock.patch("torch.backends.disable_global_flags"):
    warnings.simplefilter("ignore")
    from torch.testing._internal import common_methods_invocations as database
    from torch.testing._internal import common_utils
    from torch.testing._internal.opinfo import core as opinfo

# For each list of samples, PyTorch would search the whole stack for a test case of its own. Under
# pytest, that takes far longer than the samples do.
common_utils.extract_test_fn = opinfo.extract_test_fn = lambda: None

# Their results are memory that nothing has written.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_")
# PyTorch builds many operators from these, so that reaching them alone says little.
PLUMBING = {"copy_", "fill_", "zero_"}
FOREACH = [
    op
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(database, f"foreach_{kind}_op_db")
]
OPERATORS = [op for op in database.op_db if not op.name.startswith(UNDEFINED)]

# The largest difference that is accepted outright, as a share of the largest result.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def is_plain(x):
    return isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested


def same_layout(x):
    """A copy that keeps the strides."""
    if not is_plain(x):
        return x
    storage = x.untyped_storage().clone()
    copy = x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def second_axis_last(x):
    """For an image, that is channels-last. For a matrix, it is a transpose."""
    if not is_plain(x) or x.dim() < 2:
        return same_layout(x)
    axis = 1 if x.dim() > 2 else 0
    moved = x.detach().movedim(axis, -1).contiguous().movedim(-1, axis).clone()
    return moved.requires_grad_(x.requires_grad)


def in_f64(x):
    if not is_plain(x) or not x.is_floating_point():
        return same_layout(x)
    return x.detach().to(torch.float64, copy=True).requires_grad_(x.requires_grad)


def arguments_of(sample, copy):
    return tree_map(copy, (sample.input, list(sample.args), sample.kwargs))


def outcome(function, arguments):
    """The results, the arguments afterwards and the gradients; or else the exception."""
    first, rest, keywords = arguments
    torch.manual_seed(0)
    try:
        results = tree_leaves(function(first, *rest, **keywords))
        leaves = [x for x in tree_leaves(arguments) if is_plain(x) and x.requires_grad]
        followed = [y for y in results if is_plain(y) and y.requires_grad]
        grads = ()
        if followed:
            # Small whole numbers are the same in every dtype.
            weights = [torch.randint(-3, 4, y.shape).to(y.dtype) for y in followed]
            grads = torch.autograd.grad(followed, leaves, weights, allow_unused=True)
    except Exception as error:
        return error
    return {"result": results, "argument": tree_leaves(arguments), "gradient": grads}


def outcome_in_f64(function, sample):
    """Integer arguments stay as they are, but what is computed from them is in f64 too."""
    with common_utils.set_default_dtype(torch.float64):
        return outcome(function, arguments_of(sample, in_f64))


def error_of(x, exact):
    """The largest difference. Equal infinities, and two NaNs, differ by nothing."""
    x, exact = (t.detach().to(torch.promote_types(t.dtype, torch.float64)) for t in (x, exact))
    same = (x == exact) | (x.isnan() & exact.isnan())
    return (x - exact).abs().masked_fill(same, 0).nan_to_num(torch.inf, torch.inf).max().item()


def difference(got, want, exact, dtype):
    """`exact` gives PyTorch's result in f64. Beyond the tolerance, a value is still accepted if it
    is about as near to that as PyTorch's own is."""
    if not is_plain(want):
        is_number = isinstance(want, float | int)
        return (
            is_number and error_of(*map(torch.tensor, (got, want))) > 1e-6 * abs(want) and "value"
        )
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype} {got.shape} for {want.dtype} {want.shape}"
    if want.numel() == 0:
        return None
    if any(
        a != b and n > 1 for a, b, n in zip(got.stride(), want.stride(), want.shape, strict=True)
    ):
        return f"strides {got.stride()} for {want.stride()} of {tuple(want.shape)}"
    if not (want.is_floating_point() or want.is_complex()):
        return not torch.equal(got, want) and "values"
    if want.dtype.itemsize == 1 or (error := error_of(got, want)) == 0:
        return None
    size = want.detach().abs().double().nan_to_num(0, 0, 0).max().item()
    # The samples' elements are about 1, so a much smaller result is what is left of a cancellation.
    tolerance = max(size, 0.1) * max(TOLERANCES.get(dtype, 0), TOLERANCES.get(want.dtype, 2e-6))
    if error <= tolerance:
        return None
    best = exact()
    if is_plain(best) and error_of(got, best) <= tolerance + 8 * error_of(want, best):
        return None
    return f"values, by {error:.1e} of {size:.1e}"


@dataclass
class Tally:
    samples: int = 0
    differences: list = field(default_factory=list)

    def compare(self, label, function, sample, dtype, copy=same_layout):
        arguments = arguments_of(sample, copy)
        with tenon.torch.install(always=True) as routes:
            got = outcome(function, arguments)
        if not routes.routed:
            return
        self.samples += 1
        want = outcome(function, arguments_of(sample, copy))
        if isinstance(got, Exception) or isinstance(want, Exception):
            if (type(got), str(got)) != (type(want), str(want)):
                self.differences.append(f"{label}: {str(got)[:200]} for {str(want)[:200]}")
            return
        for kind in want:
            for i, pair in enumerate(zip(got[kind], want[kind], strict=True)):

                def exact(kind=kind, i=i):
                    found = outcome_in_f64(function, sample)
                    return None if isinstance(found, Exception) else found[kind][i]

                if found := difference(*pair, exact, dtype):
                    self.differences.append(f"{label}, {kind} {i}: {found}")


def into_out(op):
    """It passes `out` tensors that are empty, and then those that the first call has sized."""

    def call(*arguments, **keywords):
        results = op(*arguments, **keywords)
        if isinstance(results, torch.Tensor):
            out = results.new_empty(0)
        else:
            out = tuple(y.new_empty(0) for y in results)
        first = tree_map(same_layout, tree_leaves(op(*arguments, **keywords, out=out)))
        return first, op(*arguments, **keywords, out=out)

    return call


def without_ties(op, dtype):
    """PyTorch does not say which of several equal elements these take first. With few bits there
    are many, so then only the values are compared, which have no gradient."""
    if op.name not in ("topk", "sort", "msort", "argsort") or dtype in (
        torch.float32,
        torch.float64,
    ):
        return op

    def values(x, *arguments, **keywords):
        result = op(x.detach(), *arguments, **keywords)
        if op.name != "argsort":
            return result if op.name == "msort" else result[0]
        return x.detach().gather(arguments[0] if arguments else keywords.get("dim", -1), result)

    return values


def has_no_reference_gradient(op, sample, dtype):
    """A layer norm of one element has gradients of exactly 0. PyTorch's are rounding errors, which
    the division by the root of epsilon magnifies, and in f64 no wider dtype can show that."""
    return op.name == "native_layer_norm" and dtype == torch.float64 and sample.input.numel() == 1


def is_routed(op, device="cpu"):
    """Whether the forward pass of any sample reaches a route that computes something."""
    dtypes = [x for x in (torch.float32, torch.bool, torch.int64) if op.supports_dtype(x, device)]
    for sample in itertools.islice(op.sample_inputs(device, dtypes[0]), 20) if dtypes else ():
        with tenon.torch.install(always=True) as routes:
            outcome(op, (sample.input, sample.args, sample.kwargs))
        if set(routes.routed) - PLUMBING:
            return True
    return False


def check(op, dtype, most=None, device="cpu"):
    """Compares up to `most` of an operator's samples, spread over all of them."""

    def some(samples):
        samples = list(samples)
        step = -(-len(samples) // most) if most else 1
        return itertools.islice(enumerate(samples), 0, None, max(step, 1))

    tally, function = Tally(), without_ties(op, dtype)
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
    has_gradient = has_gradient and dtype.is_floating_point
    for i, sample in some(op.sample_inputs(device, dtype, requires_grad=has_gradient)):
        if has_no_reference_gradient(op, sample, dtype):
            for x in filter(is_plain, tree_leaves((sample.input, sample.args))):
                x.requires_grad_(False)
        tally.compare(f"sample {i}", function, sample, dtype)
        tally.compare(f"sample {i}, permuted", function, sample, dtype, second_axis_last)
    for i, sample in some(op.sample_inputs(device, dtype)):
        if op.supports_out and function is op:
            tally.compare(f"sample {i}, out", into_out(op), sample, dtype)
        # On integers, PyTorch 2.9's own mvlgamma_ ends the process with SIGFPE.
        if op.inplace_variant and (dtype.is_floating_point or op.name != "mvlgamma"):
            tally.compare(f"sample {i}, in place", op.inplace_variant, sample, dtype)
    if op.error_inputs_func and dtype == torch.float32:
        for i, bad in some(op.error_inputs(device)):
            tally.compare(f"error {i}", op, bad.sample_input, dtype)
    return tally
