"""What is expected of the kernels. docs/cuda-kernels.md explains the numbers."""

from dataclasses import dataclass
from typing import Literal

from sass_reader.loops import Route

BUDGET = 175  # The instructions that an H100's warps can issue for each 512 bytes that it moves.
STACK_SHARE = 0.05  # Of all kernels, at most this many may use the stack.


@dataclass(frozen=True)
class MemoryBound:
    """Kernels that are limited by memory. They must not spill."""

    work: str
    kernels: str  # A regular expression for their whole names.
    load: int = 16  # The widest global access must have at least this many bytes.
    store: int = 16
    # The end of the main loop's range that must be within the budget, if either. "fewest" is for a
    # loop whose longest paths are for other work, which no route can tell apart.
    count: Literal["most", "fewest"] | None = "most"
    route: Route = Route()  # noqa: RUF009


DIVISION = r"IMAD\.HI\.U32"  # Of a position. Contiguous tensors need none.
SPECIAL = "MUFU"  # An exponential, a logarithm, a root or a reciprocal.
NARROW = r"^LDG\.(?!.*128)"

# The elementwise engine fetches two vectors, and then loops over them.
FLAT = Route(avoiding=(DIVISION,), inner_trips=2)
BYTES = Route(avoiding=(DIVISION, SPECIAL, r"G\.E\.128"), inner_trips=2)
PLANES = Route(through=(DIVISION, r"LDG\.E\.U16"), avoiding=(SPECIAL,), inner_trips=2)
PLAIN = Route(avoiding=(SPECIAL,))
WIDE = Route(avoiding=(NARROW,))
TASK = Route(whole_task=True)  # For combs, where finding the first tooth is much of the work.
# The instructions for a warp that has diverged are never reached, since the whole warp calls it.
MATCHING = Route(around="^MATCH", avoiding=("COLLECTIVE",))
STORING = Route(around="^STG")

EXPECTED = [
    MemoryBound("Elemwise", "map_kernel<.*>", route=FLAT),
    MemoryBound("Elemwise on bytes", "map_kernel<i32, 8, 2>", route=BYTES),
    MemoryBound("a bias on planes", "map_kernel<f32, 8, 2>", count="fewest", route=PLANES),
    MemoryBound("Reduce", "sweep_kernel<FoldPass<Format<(Half|f32).*", store=0, route=PLAIN),
    MemoryBound("Reduce of integers", "sweep_kernel<FoldPass<IntegerFormat>>", store=0),
    MemoryBound("Reduce of bytes", "sweep_kernel<BytePass>", store=0),
    MemoryBound("Variance", "sweep_kernel<DeviationPass<.*", store=0),
    MemoryBound("VarianceBackward", "sweep_kernel<SlopePass<.*"),
    MemoryBound("BatchNorm's sums", "sweep_kernel<(Spread|Sums)Pass<.*", store=0),
    MemoryBound("BatchNorm's results", "sweep_kernel<(Affine|Slopes)Pass<.*"),
    MemoryBound("LayerNorm and RmsNorm", "lines_kernel<Norm.*"),
    MemoryBound("Softmax", "lines_kernel<Softmax.*"),
    MemoryBound("Softmax on an outer axis", "columns_kernel<Softmax.*"),
    MemoryBound("CrossEntropy", "lines_kernel<(CrossEntropy|ClassTarget).*"),
    MemoryBound("Pooling, channels last", r"(un)?pool_kernel<.*|small_(un)?pool_kernel<.*true.*"),
    MemoryBound("Pooling of planes", "small_(un)?pool_kernel<.*false.*", load=2, store=2),
    MemoryBound("Cumsum", r"scan_(lines|columns)_kernel<(\w+<)?TensorScan<[fu].*", load=4, store=4),
    MemoryBound("TopK", "threshold_kernel<i(16|32|64)>", store=0),
    MemoryBound("Rope", "rope_kernel<.*>"),
    MemoryBound("CountNonZero", "count_rows_kernel<.*>", store=0),
    MemoryBound("NonZero", "mark_kernel<.*>", store=8),
    MemoryBound("Gather", "gather_kernel<uint4, .*>"),
    MemoryBound("Scatter", "assign_kernel<uint4>"),
    MemoryBound("Scatter with a reduction", "fold_runs_kernel<.*, [48]>"),
    MemoryBound("Relayout", "repack_kernel<.*, uint4>"),
    MemoryBound("Relayout of odd rows", "repack_kernel<.*>", load=1, store=1),
    MemoryBound("a transpose", "transpose_kernel<u(16|32|64)>", load=2, store=2),
    MemoryBound("Fill", "fill_kernel<uint4>", load=0),
    MemoryBound("Pad", "pad_kernel<.*, uint4>", route=TASK),
    MemoryBound(
        "Pad of odd rows", "pad_kernel<Combs<i32, 4>, u(16|32|64)>", load=2, store=2, route=TASK
    ),
    MemoryBound("Pad of bytes", "pad_kernel<Combs<i32, 4>, u8>", 1, 1, "fewest", TASK),
    MemoryBound("Pad in 64 bits", "pad_kernel<Combs<i64.*>", 1, 1, "fewest", TASK),
    MemoryBound("PadBackward", "unpad_kernel<Combs<i32.*>", load=2, store=2, route=TASK),
    MemoryBound("PadBackward in 64 bits", "unpad_kernel<Combs<i64.*>", load=2, store=2),
    MemoryBound("Fold", "fold_windows_kernel<.*>", load=2, store=2, route=TASK),
    MemoryBound("Resize to the nearest", "nearest_kernel<.*>", load=1, store=1),
    MemoryBound("RepeatInterleave", "repeat_kernel<uint4>"),
    MemoryBound("the optimisers", "step_kernel<.*>"),
    MemoryBound("the sparse optimisers", "update_rows_kernel<.*>"),
    MemoryBound("GradNorm", "squares_kernel", store=0),
    MemoryBound("CsrMatMul", "row_sums_kernel<.*, [48]>"),
    MemoryBound("CsrSampledMatMul", "dots_kernel<.*, SampledDots>", store=0),
    MemoryBound("SegmentReduce", "segment_kernel<Segment.*<f32>>"),
    MemoryBound("MoeCombine", "combine_kernel<.*>"),
    MemoryBound("Dropout", "dropout_kernel<.*>"),
    MemoryBound("uniform numbers", "random_kernel<Format<[fu].*(Bit|Uniform)Pairs.*", load=0),
    MemoryBound("Quantize", "quantize_kernel<.*>"),
    MemoryBound("Dequantize", "dequantize_kernel<.*>", load=4),
    MemoryBound("FakeQuantizeBackward", "quantize_gradient_kernel<.*>"),
    MemoryBound("BinaryCrossEntropy", "binary_loss_kernel<.*>", route=WIDE),
    MemoryBound("Resize", "resample_kernel<ChannelFormat<.*, [48]>>"),
    MemoryBound("GridSample", "sample_points_kernel<ChannelFormat<.*, [48]>, .>"),
    MemoryBound(
        "GridSample on planes", "sample_points_kernel<.*, 1>, .>", load=2, store=2, route=STORING
    ),
    MemoryBound("RoiAlign", "roi_align(_backward)?_kernel<ChannelFormat<.*, [48]>>"),
    MemoryBound("RoiPoolBackward", "roi_unpool_kernel<.*>", load=4, store=2, route=MATCHING),
    MemoryBound("Lstm and Gru", "cell.*_kernel<.*Cell, .*>", load=4, store=4, count=None),
]
