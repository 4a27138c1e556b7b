"""Reads kernels out of the text that cuobjdump and nvdisasm print."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_FUNCTION = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)")
_SECTION = re.compile(r"^\s*\.section\s+([^,\s]+)", re.MULTILINE)
_THREADS = re.compile(r"EIATTR_(?:MAX_THREADS|REQNTID).*?\.word\s+(0x\w+)", re.DOTALL)
_LINE = re.compile(r"^(?:(\S+):|\s+/\*\w+\*/\s+(?:@(\S+))?\s*([\w.]+)(.*);)", re.MULTILINE)
_BYTES = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
_NAMESPACE = re.compile(r"(?:\(anonymous namespace\)|\b(?:tenon|detail|cuda|_V_\w+|CUB_\w+))::")
_TYPES = {
    "unsigned char": "u8",
    "unsigned short": "u16",
    "unsigned int": "u32",
    "unsigned long": "u64",
    "signed char": "i8",
    "short": "i16",
    "int": "i32",
    "long": "i64",
    "float": "f32",
    "double": "f64",
}


class Instruction(NamedTuple):
    opcode: str  # With its modifiers, such as LDG.E.128.
    operands: str
    predicate: str  # Such as P0 or !P0. It is empty if the instruction always runs.

    @property
    def loads(self) -> int:
        """The bytes that a thread reads from global memory."""
        return self._width() if self.opcode.startswith(("LDG.", "LDGSTS.")) else 0

    @property
    def stores(self) -> int:
        return self._width() if self.opcode.startswith("STG.") else 0

    def _width(self) -> int:
        return next((_BYTES[part] for part in self.opcode.split(".") if part in _BYTES), 4)


class Resources(NamedTuple):
    registers: int
    stack: int
    shared: int  # Static bytes. If there are any, they include the 1 KiB that the system keeps.


@dataclass
class Kernel:
    name: str
    resources: Resources
    threads: int | None  # From its launch bounds.
    code: list[Instruction]  # The kernel, and then the functions that it calls.
    labels: dict[str, int]

    @property
    def spills(self) -> bool:
        """Whether registers go to the stack. An array there, as in a sine, is no spill."""
        return any("SpillRefill" in instruction.operands for instruction in self.code)

    @property
    def occupancy(self) -> float | None:
        """The share of its 64 warps that a multiprocessor of an H100 can hold of full blocks."""
        if self.threads is None:
            return None
        warps = -(-self.threads // 32)
        # Each of four schedulers has 16384 registers, which go to warps in lots of 256.
        by_registers = 4 * (16384 // _round_up(32 * self.resources.registers, 256)) // warps
        by_shared = 228 * 1024 // _round_up(max(self.resources.shared, 1024), 128)
        return min(by_registers, by_shared, 64 // warps, 32) * warps / 64


def _round_up(n: int, step: int) -> int:
    return -(-n // step) * step


def short_name(demangled: str) -> str:
    """Leaves out our namespaces, the result and the parameters, and calls types by their dtypes."""
    name = _NAMESPACE.sub("", demangled).removeprefix("void ")
    depth = 0
    for i, character in enumerate(name):
        depth += (character == "<") - (character == ">")
        if character == "(" and depth == 0:
            name = name[:i]
            break
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda m: _TYPES[m[1]], name).replace(" >", ">")


def parse_resources(text: str) -> dict[str, Resources]:
    """From `cuobjdump --dump-resource-usage`, by symbol."""
    return {symbol: Resources(*map(int, numbers)) for symbol, *numbers in _FUNCTION.findall(text)}


def parse_kernels(
    disassembly: str, resources: dict[str, Resources], names: dict[str, str]
) -> list[Kernel]:
    """From nvdisasm, the kernels whose symbols have `names`."""
    _, *parts = _SECTION.split(disassembly)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    kernels = []
    for symbol, name in names.items():
        threads = _THREADS.search(sections[f".nv.info.{symbol}"])
        kernel = Kernel(name, resources[symbol], int(threads[1], 16) if threads else None, [], {})
        for label, predicate, opcode, operands in _LINE.findall(sections[f".text.{symbol}"]):
            if label:
                kernel.labels[label] = len(kernel.code)
            else:
                kernel.code.append(Instruction(opcode, operands.strip(), predicate))
        kernels.append(kernel)
    return kernels
