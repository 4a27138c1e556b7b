"""Several steps of Sgd and AdamW against torch.optim, and GradNorm against clip_grad_norm_."""

import numpy as np
import pytest
from against_torch import Draw, check, each_dtype, each_layout, exact, torch

import tenon

SHAPES = [(7, 5, 3, 3), (67,), (), (0, 2), (33, 65)]
LOSS_SCALE = 128


def train(call, function, states, make_optimizer, dtype, layout, **options):
    """Float32 weights with scaled and clipped gradients of `dtype`. One step overflows."""
    wide, draw = Draw("float32", layout), Draw(dtype, layout)
    weights = [wide(*shape) for shape in SHAPES]
    state = [[np.zeros_like(w) for w in weights] for _ in range(states)]
    parameters = exact(weights)
    optimizer = make_optimizer(parameters)
    for step, max_norm in enumerate([0.1, 1e3, 1, 1, 0.2]):
        grads = [draw(*shape) for shape in SHAPES]
        if step == 2:
            grads[1][40] = np.inf
        norm, clip, skip = call(tenon.grad_norm, grads, max_norm=max_norm, loss_scale=LOSS_SCALE)
        assert skip == (step == 2)
        rate = optimizer.param_groups[0]["lr"] = 0.1 / (1 + step)
        scalars = {"learning_rate": rate, "loss_scale": LOSS_SCALE, "clip": clip, "skip": skip}
        new = call(function, weights, grads, *state, **scalars, **options, copy_dtype="bfloat16")
        weights, *state = new[: 1 + states]
        if "step" in options:
            options["step"] = new.new_step

        if not skip:
            for parameter, grad in zip(parameters, exact(grads), strict=True):
                parameter.grad = grad.detach() / LOSS_SCALE
            check(norm, torch.nn.utils.clip_grad_norm_(parameters, max_norm), "float32")
            optimizer.step()
        check(weights, parameters, "float32")
        check(new.copies, parameters, "bfloat16")
    return new, lambda name: [optimizer.state[parameter][name] for parameter in parameters]


@each_layout
@each_dtype
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": 0.9, "weight_decay": 0.01}, {"momentum": 0.5, "nesterov": True}],
    ids=["plain", "momentum", "nesterov"],
)
def test_sgd(call, options, dtype, layout):
    def make(parameters):
        return torch.optim.SGD(parameters, **options)

    new, state_of = train(call, tenon.sgd, int(bool(options)), make, dtype, layout, **options)
    check(new.new_momenta, state_of("momentum_buffer") if options else [], "float32")


@each_layout
@each_dtype
@pytest.mark.parametrize("options", [{}, {"eps": 1e-3, "weight_decay": 0.3}], ids=str)
def test_adamw(call, options, dtype, layout):
    def make(parameters):
        return torch.optim.AdamW(parameters, **options)

    new, state_of = train(call, tenon.adamw, 2, make, dtype, layout, step=0, **options)
    check(new.new_momenta, state_of("exp_avg"), "float32")
    check(new.new_variances, state_of("exp_avg_sq"), "float32")
    assert new.new_step == 4
