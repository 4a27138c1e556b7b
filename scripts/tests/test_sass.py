"""What scripts/sass makes of small listings in the format of cuobjdump and nvdisasm."""

from dataclasses import replace

import pytest

from sass_reader.expectations import MemoryBound
from sass_reader.kernels import Kernel, Resources, parse_kernels, parse_resources, short_name
from sass_reader.loops import Count, Flow, Route
from sass_reader.verdict import faults_of, faults_of_library, measure

# A trip moves 32 bytes in 6 instructions, or in 10 with the costly mode. The call is for edges.
COPY = """
    LDC R1, c[0x0][0x28]
    @P0 EXIT
    .L_x_0:
    @P1 BRA `(.L_x_1)
    LDG.E.128.CONSTANT R4, desc[UR4][R2.64]
    BRA `(.L_x_2)
    .L_x_1:
    CALL.REL.NOINC `($copy$edge)
    .L_x_2:
    BRA P2, `(.L_x_3)
    MUFU.EX2 R4, R4
    MUFU.EX2 R5, R5
    MUFU.EX2 R6, R6
    MUFU.EX2 R7, R7
    .L_x_3:
    STG.E.128 desc[UR4][R8.64], R4
    @!P0 BRA `(.L_x_0)
    EXIT
    $copy$edge:
    LDG.E.U16 R4, desc[UR4][R2.64]
    RET.REL.NODEC R20 `(copy)
"""
ROW = MemoryBound("a copy", "co.*")


def kernel_of(code: str) -> Kernel:
    lines = [line.strip() for line in code.strip().splitlines()]
    text = "\n".join(line if line[-1] == ":" else f"    /*00a0*/    {line} ;" for line in lines)
    disassembly = f"""
\t.section\t.nv.info._Z4copy,"",@"SHT_CUDA_INFO"
\t//----- nvinfo : EIATTR_MAX_THREADS
        /*0042*/ \t.short\t(.L_109 - .L_108)
        /*0044*/ \t.word\t0x00000100
\t.section\t.text._Z4copy,"ax",@progbits
{text}
"""
    usage = " Function _Z4copy:\n  REG:40 STACK:0 SHARED:1280 LOCAL:0 CONSTANT[0]:680"
    return parse_kernels(disassembly, parse_resources(usage), {"_Z4copy": "copy"})[0]


def test_resources_and_accesses_are_read() -> None:
    reading = measure(kernel_of(COPY), [ROW])
    assert (reading.resources, reading.load, reading.store) == ((40, 0, 1280), 16, 16)
    assert faults_of(reading) == []


@pytest.mark.parametrize(
    ("registers", "shared", "threads", "warps"),
    [(32, 0, 256, 64), (40, 0, 256, 48), (65, 0, 128, 28), (32, 49152, 256, 32), (16, 0, 32, 32)],
)
def test_occupancy(registers: int, shared: int, threads: int, warps: int) -> None:
    kernel = replace(kernel_of(COPY), resources=Resources(registers, 0, shared), threads=threads)
    assert kernel.occupancy == warps / 64


def test_names_are_short() -> None:
    demangled = (
        "void tenon::detail::cuda::(anonymous namespace)::k<tenon::detail::Pack<unsigned int, "
        "(tenon::Mode)4> >(long, float const*)"
    )
    assert short_name(demangled) == "k<Pack<u32, (Mode)4>>"


@pytest.mark.parametrize(
    ("route", "count"),
    [
        (Route(), Count(3, 5)),
        (Route(through=("MUFU",)), Count(5, 5)),
        (Route(avoiding=("MUFU",)), Count(3, 3)),
        (Route(through=("HMMA",)), None),
    ],
)
def test_a_route_picks_paths(route: Route, count: Count | None) -> None:
    assert Flow(kernel_of(COPY)).count(route) == count


def test_an_inner_loop_counts_once_for_each_trip() -> None:
    code = """
        .L_x_0:
        LDG.E.128 R4, [R2.64]
        .L_x_1:
        NOP
        STG.E.64 [R8.64], R4
        @P1 BRA `(.L_x_1)
        @P0 BRA `(.L_x_0)
        EXIT
    """
    assert Flow(kernel_of(code)).count(Route(inner_trips=2)) == Count(4, 4)


def test_a_route_picks_the_loop() -> None:
    code = """
        .L_x_0:
        LDG.E.64 R4, desc[UR4][R2.64]
        IMAD.HI.U32 R6, R4, R5, RZ
        .L_x_1:
        STG.E desc[UR4][R8.64], R4
        @P0 BRA `(.L_x_1)
        @P1 BRA `(.L_x_0)
        EXIT
    """
    flow = Flow(kernel_of(code))
    assert flow.count(Route()) == Count(7, 7)
    assert flow.count(Route(around="^STG")) == Count(8, 8)
    assert flow.count(Route(around="^STG", whole_task=True)) == Count(7, 7)


def test_a_kernel_without_a_loop_is_one_trip() -> None:
    code = "@P0 EXIT \n LDG.E R4, [R2.64] \n STG.E [R8.64], R4 \n EXIT"
    assert Flow(kernel_of(code)).count(Route()) == Count(8, 8)


def test_only_one_of_two_opposite_loads_counts() -> None:
    code = "@P0 LDG.E.128 R4, [R2.64] \n @!P0 LDG.E.64 R4, [R2.64] \n EXIT"
    assert Flow(kernel_of(code)).count(Route()) == Count(3, 3)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("LDG.E.128", "LDG.E.64", "loads at most 8 bytes"),
        ("STG.E.128", "STG.E.U8", "stores at most 1 bytes"),
        ("LDC R1, c[0x0][0x28]", 'STL [R1], R2  (*"SpillRefill"*)', "spills"),
        ("MUFU.EX2 R6, R6", "NOP\n" * 343, "takes 176 instructions"),
        ("@!P0 BRA", "CALL.REL.NOINC `($copy$edge)\n@!P0 BRA", "has no path"),
    ],
)
def test_each_fault_is_found(old: str, new: str, fault: str) -> None:
    code = COPY.replace(old, new).replace("\n\n", "\n")
    (found,) = faults_of(measure(kernel_of(code), [ROW]))
    assert fault in found


def test_the_library_is_held_to_its_rows_and_its_share_of_stacks() -> None:
    plain = measure(kernel_of(COPY), [ROW])
    stacked = replace(plain, resources=Resources(40, 32, 0))
    assert faults_of_library([stacked] + 19 * [plain], [ROW]) == []
    assert faults_of_library([stacked] + 18 * [plain], [ROW, MemoryBound("lost", "gone")]) == [
        "no kernel is called gone",
        "1 of 19 kernels use the stack, over 5%",
    ]
