"""Trains a small PyTorch model on Tenon, alone or as one rank of several.

python data_parallel.py
torchrun --nproc-per-node=2 data_parallel.py [--device cuda]
"""

import argparse
import os

import torch
from torch import distributed, nn

import tenon.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--save", help="a file for the weights and the counts of routed calls")
    options = parser.parse_args()

    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 8, 3), nn.GroupNorm(2, 8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model = trained = nn.Sequential(*layers, nn.Linear(200, 2)).to(options.device)
    if ranks > 1:
        distributed.init_process_group("nccl" if options.device == "cuda" else "gloo")
        trained = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

    # This model is so small that the routes would otherwise leave most of it to PyTorch.
    with tenon.torch.install(always=True) as routes:
        for _ in range(20):
            # Every rank draws the same batch, and takes its share.
            images = torch.randn(48, 1, 12, 12)[rank::ranks].to(options.device)
            labels = (images.mean((1, 2, 3)) > 0).long()
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(trained(images), labels)
            loss.backward()
            optimizer.step()

    if rank == 0:
        print(f"loss {loss.item():.4f}, routed {dict(routes.routed)}")
        if options.save:
            torch.save({"weights": model.state_dict(), "routed": dict(routes.routed)}, options.save)
    if ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
