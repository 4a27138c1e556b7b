"""Compiles Tenon's routes for the PyTorch that is installed, tries one, and reports."""

import argparse

import torch

import tenon
from tenon.torch import OPERATORS, BuildError, install
from tenon.torch._shim import shim


def main() -> None:
    argparse.ArgumentParser(prog="python -m tenon.torch", description=__doc__).parse_args()
    try:
        library = shim()
    except BuildError as error:
        raise SystemExit(str(error)) from None
    print(
        f"Tenon {tenon.__version__} has routes for {len(OPERATORS)} operators of PyTorch", end=" "
    )
    print(f"{torch.__version__}, in {library._name}.")
    for device in ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]:
        x = torch.ones(8, 8, device=device)
        with install(only="mm", always=True) as routes:
            x @ x
        print(f"\nA product on the device {device}:\n{routes}")


if __name__ == "__main__":
    main()
