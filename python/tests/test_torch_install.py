"""`tenon.torch.install`: what it counts, and that it works wherever PyTorch does."""

import copy
import threading

import pytest
from against_torch import torch
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

import tenon.torch
from tenon.torch import enable, install
from tenon.torch._shim import shim

F, nn = torch.nn.functional, torch.nn
SMALL, LARGE = torch.ones(2, 2), torch.ones(256, 256)
each_way = pytest.mark.parametrize(
    "routing", [lambda: install(always=True), enable], ids=["install", "enable"]
)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def test_the_list_of_operators_is_that_of_the_shim():
    listed = tenon.torch.OPERATORS | tenon.torch.RANDOM_OPERATORS
    assert set(shim().tenon_torch_operators().decode().split()) == listed


def test_it_counts_and_gives_reasons():
    with install(only=["mm", "_softmax"]) as routes:
        LARGE[:4] @ LARGE, SMALL @ SMALL, SMALL @ SMALL, LARGE.long() @ LARGE.long(), LARGE.exp()
    LARGE[:4] @ LARGE
    assert (routes.routed, routes.declined) == ({"mm": 1}, {"mm": 3})
    assert str(routes).splitlines() == [
        "operator    routed  declined  because",
        "mm               1         3  PyTorch is as fast (2); the dtype (1)",
    ]
    with pytest.raises(ValueError, match=r"only names \['matmul'\], which are not among"):
        install(only="matmul")


def test_the_latest_install_is_in_force_and_they_end_in_any_order():
    first, second = install(always=True), install(only="exp", always=True)
    third = install(only="mm", always=True)
    second.remove()
    (SMALL @ SMALL).exp()
    third.remove()
    SMALL.exp()
    first.remove()
    first.remove()
    SMALL.exp()
    assert [each.routed for each in (first, second, third)] == [{"exp": 1}, {}, {"mm": 1}]


def test_install_is_for_all_threads_and_enable_for_one():
    def in_threads():
        threads = [
            threading.Thread(target=lambda: [LARGE[:4] @ LARGE for _ in range(5)]) for _ in "abc"
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    with install() as routes:
        in_threads()
    with enable() as log:
        in_threads()
    assert (routes.routed, log.routed, log.fallbacks) == ({"mm": 15}, {}, {})


def test_logs_nest_and_count_only_the_calls_that_reach_a_kernel():
    with enable() as outer, enable(only="addmm") as inner:
        F.linear(torch.ones(2, 2), SMALL, SMALL[0]).softmax(0)
    assert inner.routed == {"addmm": 1}
    assert inner.fallbacks == {"ones": 1, "select": 1, "t": 1, "_softmax": 1}
    assert outer.routed == {"_softmax": 1}


def test_winograd_is_used_only_if_it_is_allowed():
    x, weight = torch.ones(4, 64, 16, 16), torch.ones(64, 64, 3, 3)
    x[0, 0, 4, 4] = torch.nan
    spread = {}
    for allowed in (False, True):
        with install(allow_winograd=allowed, always=True):
            spread[allowed] = int(F.conv2d(x, weight)[0, 0].isnan().sum())
    assert spread[False] == 9 < spread[True]


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4))


def trained(model, call):
    x = torch.linspace(-1, 1, 48).view(6, 8)
    loss = call(x).float().square().sum()
    return loss, torch.autograd.grad(loss, list(model.parameters()))


def in_inference_mode(model):
    with torch.inference_mode():
        return model(torch.ones(3, 8))


def under_autocast(model):
    with torch.autocast("cpu", torch.bfloat16):
        return trained(model, model)


def per_sample_gradients(model):
    def loss(weights, x):
        return torch.func.functional_call(model, weights, (x,)).square().sum()

    samples = torch.linspace(-1, 1, 48).view(3, 2, 8)
    return torch.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), samples)


def second_derivative(model):
    x = torch.linspace(-1, 1, 16).view(2, 8).requires_grad_()
    (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), x)


def with_flex_attention(model):
    heads = model[0](torch.linspace(-1, 1, 64).view(1, 1, 8, 8)).detach()
    return flex_attention(heads, heads, heads, lambda score, _b, _h, i, j: score + (i - j))


@torch.no_grad()
def with_cond(model):
    x = torch.ones(3, 8)
    return torch.cond(x.sum() > 0, lambda x: model(x), lambda x: -model(x), (x,))


def on_the_meta_device(model):
    shape = copy.deepcopy(model).to("meta")(torch.ones(3, 8, device="meta")).shape
    return torch.tensor(shape), model(torch.ones(3, 8))


def under_the_profiler(model):
    with torch.profiler.profile():
        return trained(model, model)


USES = {
    "inference_mode": in_inference_mode,
    "autocast": under_autocast,
    "compile": lambda model: trained(model, torch.compile(model, fullgraph=True)),
    "export": lambda model: torch.export.export(model, (torch.ones(3, 8),)).module()(
        torch.ones(3, 8)
    ),
    "vmap_of_grad": per_sample_gradients,
    "jvp": lambda model: torch.func.jvp(model, (torch.ones(3, 8),), (torch.eye(3, 8),)),
    "second_derivative": second_derivative,
    "checkpoint": lambda model: trained(model, lambda x: checkpoint(model, x, use_reentrant=False)),
    "cond": with_cond,
    "flex_attention": with_flex_attention,
    "meta": on_the_meta_device,
    "profiler": under_the_profiler,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@each_way
@pytest.mark.parametrize("use", USES)
def test_it_works_wherever_pytorch_does(use, routing):
    torch.compiler.reset()
    model = network()
    with routing() as routes:
        actual = USES[use](model)
    assert {"mm", "addmm", "bmm"} & set(routes.routed)
    tolerance = 3e-2 if use == "autocast" else 1e-4
    torch.testing.assert_close(actual, USES[use](model), rtol=tolerance, atol=tolerance)


class Products(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, i):
        return (LARGE * i @ LARGE).sum()


def test_the_workers_of_a_data_loader_inherit_it():
    with install(always=True):
        LARGE @ LARGE  # The parent's threads have run before it forks.
        loader = torch.utils.data.DataLoader(Products(), num_workers=2, timeout=60)
        assert torch.cat(list(loader)).tolist() == [i * 256**3 for i in range(4)]


@pytest.mark.parametrize("wrapper", ["DDP", "FSDP"])
def test_it_works_under_data_parallelism(wrapper, tmp_path, monkeypatch):
    from torch.distributed.fsdp import fully_shard

    def weights_after_steps(model):
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.linspace(-1, 1, 48).view(6, 8)).square().sum().backward()
            optimizer.step()
        return [getattr(p, "full_tensor", p.detach)() for p in model.parameters()]

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        mesh = torch.distributed.init_device_mesh("cpu", (1,))
        is_sharded = wrapper == "FSDP"
        with install(always=True) as routes:
            model = network()
            model = (
                fully_shard(model, mesh=mesh)
                if is_sharded
                else nn.parallel.DistributedDataParallel(model)
            )
            actual = weights_after_steps(model)
    finally:
        torch.distributed.destroy_process_group()
    assert routes.routed["native_layer_norm_backward"] == 3
    torch.testing.assert_close(actual, weights_after_steps(network()), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "routed"),
    [
        ("AdamW", {"fused": True}, "_fused_adamw_"),
        ("AdamW", {"fused": True, "lr": torch.tensor(0.1)}, "_fused_adamw_"),
        ("Adam", {"fused": True}, "_fused_adam_"),
        ("SGD", {"fused": True, "weight_decay": 0.1}, "_fused_sgd_"),
        ("SGD", {"fused": True, "momentum": 0.9, "nesterov": True}, "_fused_sgd_"),
        ("AdamW", {"foreach": True}, "_foreach_mul_"),
        ("SGD", {"foreach": True, "momentum": 0.9, "weight_decay": 0.1}, "_foreach_add_"),
        ("SGD", {"momentum": 0.9}, "add_"),
    ],
)
def test_an_optimiser_takes_the_steps_of_pytorch(name, options, routed):
    def steps():
        generator = torch.Generator().manual_seed(0)
        weights = [torch.randn(shape, generator=generator) for shape in [(5, 3), (7,), ()]]
        optimizer = getattr(torch.optim, name)(weights, **{"lr": 0.1, **options})
        for _ in range(4):
            for weight in weights:
                weight.grad = torch.randn(weight.shape, generator=generator)
            optimizer.step()
        return weights, optimizer.state_dict()["state"], [weight._version for weight in weights]

    with install(always=True) as routes:
        actual = steps()
    assert routes.routed[routed] >= 4
    torch.testing.assert_close(actual, steps())


@pytest.mark.parametrize("always", [False, True])
def test_a_mean_of_more_labels_than_f16_can_count(always):
    x = torch.zeros(70000, 2, dtype=torch.float16, requires_grad=True)
    with install(always=always):
        (F.nll_loss(x, torch.zeros(70000, dtype=torch.int64)) * 1024).backward()
    assert torch.equal(x.grad, torch.tensor([-1024 / 70000, 0]).half().expand(70000, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: F.embedding(i, x),
        lambda x, i: x[i],
        lambda x, i: x.index_add_(0, i, torch.ones(2, 3)),
        lambda x, i: x.index_put_((i,), torch.ones(3), accumulate=True),
        lambda x, i: x.scatter_reduce_(0, i[:, None], torch.ones(2, 1), "amax", include_self=False),
        lambda x, i: x.take(i * 3),
    ],
)
def test_a_bad_index_raises_what_pytorch_raises_and_leaves_what_it_leaves(call):
    stock, routed, index = torch.zeros(3, 3), torch.zeros(3, 3), torch.tensor([0, 3])
    with pytest.raises((IndexError, RuntimeError)) as expected:
        call(stock, index)
    with install(always=True) as routes, pytest.raises(expected.type) as actual:
        call(routed, index)
    assert "Tenon refused the call" in str(routes)
    assert (str(actual.value), routed.tolist()) == (str(expected.value), stock.tolist())


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("include_last_offset", [False, True])
def test_the_gradient_of_embedding_bags(mode, include_last_offset):
    weight, index = torch.randn(9, 4, requires_grad=True), torch.tensor([1, 8, 1, 3, 3, 0])
    offsets = torch.tensor([0, 2, 2, 6])
    bags = F.embedding_bag(
        index, weight, offsets, mode=mode, include_last_offset=include_last_offset
    )
    grad = torch.randn_like(bags)
    with install(always=True) as routes:
        actual = torch.autograd.grad(bags, weight, grad, retain_graph=True)
    assert routes.routed == {"_embedding_bag_backward": 1}
    torch.testing.assert_close(actual, torch.autograd.grad(bags, weight, grad))
