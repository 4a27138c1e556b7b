"""Unmodified pretrained models, on Tenon and on stock PyTorch. It downloads them, so it runs only
when it is named, as `scripts/test pretrained` does."""

import pytest
import timm
import torch
import transformers

import tenon.torch

pytestmark = pytest.mark.filterwarnings("ignore")


def compare(model, loss_of, routed):
    def step():
        model.zero_grad()
        loss = loss_of()
        loss.backward()
        return loss.detach(), {name: p.grad.clone() for name, p in model.named_parameters()}

    want_loss, want = step()
    with tenon.torch.install(always=True) as routes:
        loss, got = step()
    assert set(routed.split()) <= set(routes.routed)
    torch.testing.assert_close(loss, want_loss, rtol=1e-5, atol=0)
    errors = {name: float((got[name] - grad).norm() / grad.norm()) for name, grad in want.items()}
    print(f"losses {loss:.6f} and {want_loss:.6f}; worst gradient {max(errors.values()):.1e}")
    assert max(errors.values()) < 1e-3, errors


def test_distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()  # No dropout.
    for weight in model.parameters():  # They are mapped from the file, at odd addresses.
        weight.data = weight.data.clone()
    texts = ["A tenon fits into a mortise, and the joint needs no nails at all.", "It is short."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    attention = "_scaled_dot_product_flash_attention_for_cpu"
    compare(
        model,
        lambda: model(**batch, labels=labels).loss,
        f"""embedding embedding_dense_backward addmm mm native_layer_norm native_layer_norm_backward
        {attention} {attention}_backward _log_softmax nll_loss_forward nll_loss_backward""",
    )


@pytest.mark.parametrize("training", [True, False])
def test_resnet18(training):
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).train(training)
    images = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    compare(
        model,
        lambda: torch.nn.functional.cross_entropy(model(images), torch.tensor([3, 700])),
        """convolution convolution_backward native_batch_norm native_batch_norm_backward addmm mm
        max_pool2d_with_indices max_pool2d_with_indices_backward nll_loss_forward""",
    )


def test_winograd_error_on_trained_weights():
    """It prints the table of docs/accuracy.md: the largest error over the largest result."""
    torch.manual_seed(0)
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    seen = []

    def keep(layer, inputs, output):
        seen.append((layer.weight.detach(), inputs[0].detach().clone()))

    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d) and (layer.kernel_size, layer.stride) == (
            (3, 3),
            (1, 1),
        ):
            layer.register_forward_hook(keep)
    model(torch.nn.functional.interpolate(torch.randn(8, 3, 28, 28), 224, mode="bicubic"))

    handle = tenon.Handle.x86(allow_winograd=True)
    random = [(torch.randn_like(w), torch.randn_like(x)) for w, x in seen]
    for name, layers in (("trained", seen), ("random", random)):
        worst = {}
        for w, x in layers:
            grad = torch.randn_like(x)
            exact = [tensor.double().requires_grad_() for tensor in (x, w)]
            y = torch.nn.functional.conv2d(*exact, padding=1)
            wanted = y.detach(), *torch.autograd.grad(y, exact, grad.double())
            for kernel in ("x86.tiles", "x86.winograd.2x2", "x86.winograd.4x4"):
                calls = [
                    ("Convolution", (x, w), x.shape),
                    ("ConvolutionBackwardData", (grad, w), x.shape),
                    ("ConvolutionBackwardFilter", (grad, x), w.shape),
                ]
                for (operator, inputs, shape), want in zip(calls, wanted, strict=True):
                    op = tenon.create_operator(operator, padding=1, handle=handle).pinned(kernel)
                    first = op.schema.outputs[0].name
                    got = op(*inputs, hints={first: tenon.Layout(tuple(shape), "float32")})
                    got = got[0] if isinstance(got, tuple) else got
                    error = float((got - want).abs().max() / want.abs().max())
                    worst[kernel, operator] = max(worst.get((kernel, operator), 0), error)
        for (kernel, operator), error in worst.items():
            print(f"{name} {kernel} {operator}: {error * 1e6:.1f}e-6")
        assert max(worst.values()) < 2e-5
