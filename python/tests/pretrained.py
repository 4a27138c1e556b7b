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
    with tenon.torch.enable() as log:
        loss, got = step()
    assert set(routed.split()) <= set(log.routed)
    assert not tenon.torch.OPERATORS & set(log.fallbacks)
    torch.testing.assert_close(loss, want_loss, rtol=1e-5, atol=0)
    errors = {name: float((got[name] - grad).norm() / grad.norm()) for name, grad in want.items()}
    print(f"losses {loss:.6f} and {want_loss:.6f}; worst gradient {max(errors.values()):.1e}")
    assert max(errors.values()) < 1e-3, errors


def test_distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()  # No dropout.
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
