#include <numeric>
#include <span>

#include "x86/ops/image/box_passes.h"
#include "x86/runtime/either_width.h"
#include "x86/runtime/worker_scratch.h"

// How RoiAlign is cut into tasks. box_passes.h has the work on one box, for which the channels of
// the image must lie side by side.
//
// A channels-last image is read where it lies, and a task is some boxes. For a row-major one, a
// task is a block of channels of one image. It turns the parts that its boxes reach, once for them
// all.
//
// A task of the gradient owns a band of rows of one image, for all channels or for a block. It adds
// the boxes that reach the band to sums in the cache, in their order, and then writes those once.
// So a pixel gets the same terms in the same order however the image is cut.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The boxes, by their image and then by their position. Those that give zeros come first.
class AlignedBoxes {
 public:
  struct Entry {
    BoxBins bins;
    int64_t box;
  };

  AlignedBoxes(const RoiAlignProblem& problem, Arena& arena)
      : problem_(problem),
        entries_(arena.take<Entry>(problem.boxes)),
        ends_(arena.take<int64_t>(problem.has_no_terms() ? 0 : problem.samples + 1)) {}

  void sort(BoxArray boxes) const {
    // Until the last loop has moved them on, these are where each image's boxes start.
    std::fill_n(ends_, problem_.samples + 1, 0);
    for (int64_t box = 0; box < problem_.boxes; ++box)
      ++ends_[problem_.bins_of(boxes, box).sample + 1];
    std::exclusive_scan(ends_, ends_ + problem_.samples + 1, ends_, int64_t{0});
    for (int64_t box = 0; box < problem_.boxes; ++box) {
      const BoxBins bins = problem_.bins_of(boxes, box);
      entries_[ends_[bins.sample + 1]++] = {bins, box};
    }
  }

  std::span<const Entry> all() const { return {entries_, entries_ + problem_.boxes}; }
  std::span<const Entry> without_image() const { return {entries_, entries_ + ends_[0]}; }
  std::span<const Entry> of(int64_t sample) const {
    return {entries_ + ends_[sample], entries_ + ends_[sample + 1]};
  }

 private:
  const RoiAlignProblem& problem_;
  Entry* entries_;
  int64_t* ends_;
};

/// How the channels are cut.
struct ChannelBlocks {
  const RoiAlignProblem& problem;
  bool turns;     ///< Whether the image is in several planes.
  int64_t block;  ///< The most channels in a task.

  ChannelBlocks(const RoiAlignProblem& of, int64_t element_bytes)
      : problem(of),
        turns(!of.channels_last && of.channels > 1),
        block(std::max<int64_t>(of.channels, 1)) {
    // Larger blocks share the work on the taps more widely, but must leave the image in the cache.
    constexpr int64_t kCachedBytes = 1 << 20;
    const int64_t fitting = kCachedBytes / element_bytes / std::max<int64_t>(of.pixels(), 1);
    if (turns) block = std::min(block, std::clamp<int64_t>(fitting / 16 * 16, 16, kMostTurned));
  }

  int64_t count() const { return problem.has_no_terms() ? 0 : ceil_div(problem.channels, block); }
  AxisSpan operator[](int64_t i) const {
    return {i * block, std::min((i + 1) * block, problem.channels)};
  }

  /// The offsets of a channel in an image, and in the bins of a box.
  int64_t in_image(int64_t sample, int64_t channel) const {
    return (sample * problem.channels + channel) * problem.pixels();
  }
  int64_t in_bins(int64_t box, int64_t channel) const {
    return (box * problem.channels + channel) * problem.bins();
  }

  /// About the time that one box takes for a block, as bytes of memory traffic.
  int64_t cost_of_box() const { return std::min(block * problem.bins(), kTaskBytes) * 32 + 8192; }
};

/// A block of channels of a row-major image, turned where some boxes reach.
template <class W>
class TurnedImage {
 public:
  TurnedImage(const ChannelBlocks& blocks, Arena& arena)
      : problem_(blocks.problem),
        pixels_(arena.take<W>(blocks.turns ? problem_.pixels() : 0, blocks.block)),
        is_reached_(arena.take<bool>(blocks.turns ? runs() : 0)) {}

  ConstRun turn(const ConstRun& planes, int64_t channels,
                std::span<const AlignedBoxes::Entry> boxes) {
    mark(boxes);
    bool* const end = is_reached_ + runs();
    for (bool* run = std::find(is_reached_, end, true); run < end;
         run = std::find(run, end, true)) {
      const int64_t first = (run - is_reached_) * kRun;
      run = std::find(run, end, false);
      const int64_t count = std::min((run - is_reached_) * kRun, problem_.pixels()) - first;
      planes_to_rows<W>(planes.at(first), problem_.pixels(), channels, count,
                        {pixels_ + first * channels, channels});
    }
    return {pixels_, dtype_of<W>};
  }

 private:
  static constexpr int64_t kRun = 32;  ///< Pixels that are turned together, or not at all.

  int64_t runs() const { return ceil_div(problem_.pixels(), kRun); }

  void mark(std::span<const AlignedBoxes::Entry> boxes) {
    // Once the boxes add up to the image, turning all of it costs less than they do.
    int64_t area = 0;
    std::fill_n(is_reached_, runs(), false);
    for (const AlignedBoxes::Entry& entry : boxes) {
      const AxisSpan rows = entry.bins.down.reach();
      const AxisSpan columns = entry.bins.across.reach();
      area += rows.size() * columns.size();
      if (area >= problem_.pixels())
        return static_cast<void>(std::fill_n(is_reached_, runs(), true));
      for (int64_t y = rows.first; y < rows.end; ++y) {
        const int64_t start = y * problem_.width;
        std::fill(is_reached_ + (start + columns.first) / kRun,
                  is_reached_ + ceil_div(start + columns.end, kRun), true);
      }
    }
  }

  const RoiAlignProblem& problem_;
  W* pixels_;
  bool* is_reached_;
};

template <class W>
class BoxAligner {
 public:
  BoxAligner(const RoiAlignProblem& problem, const Device& device, Arena& arena)
      : blocks_(problem, sizeof(W)),
        boxes_(problem, arena),
        parts_(parts_for(device)),
        tasks_(blocks_.count() * (blocks_.turns ? problem.samples * parts_ : problem.boxes)),
        chunk_(even_chunk(device, tasks_, cost_of_task())),
        workers_(blocks_, workers_for(device, tasks_, chunk_), arena) {}

  void run(const Call<RoiAlign>& call) const {
    if (call.problem.has_no_terms()) return clear(call.device, call.out.dst);
    boxes_.sort({call.in.boxes});
    const int64_t bytes = blocks_.in_bins(1, 0) * size_of(call.problem.dtype);
    for (const AlignedBoxes::Entry& entry : boxes_.without_image())
      std::memset(call.out.dst.as<std::byte>() + entry.box * bytes, 0, bytes);
    parallel_work(call.device, tasks_, chunk_, [&](int id, int64_t begin, int64_t end) {
      Worker worker = workers_.of(id, blocks_);
      for (int64_t task = begin; task < end; ++task) {
        if (!blocks_.turns) {
          align(call, boxes_.all().subspan(task, 1), blocks_[0], worker);
          continue;
        }
        const auto boxes = boxes_.of(task / parts_ / blocks_.count());
        const auto start = [&](int64_t part) {
          return boxes.begin() + std::ssize(boxes) * part / parts_;
        };
        align(call, {start(task % parts_), start(task % parts_ + 1)},
              blocks_[task / parts_ % blocks_.count()], worker);
      }
      hwy::FlushStream();
    });
  }

 private:
  struct Worker {
    TurnedImage<W> image;
    BoxPasses<W> passes;

    Worker(const ChannelBlocks& blocks, Arena& arena)
        : image(blocks, arena), passes(blocks.problem, blocks.block, arena) {}
  };

  /// Into how many tasks the boxes of one image and block are divided. Each turns the image anew,
  /// so that is done only for idle threads, and only while the boxes are more work than the image.
  int64_t parts_for(const Device& device) const {
    const RoiAlignProblem& problem = blocks_.problem;
    if (problem.has_no_terms()) return 1;
    const int64_t worthwhile =
        problem.boxes * problem.bins() / problem.samples / problem.pixels() * 4;
    return std::clamp<int64_t>(worthwhile, 1,
                               ceil_div(device.info.threads, problem.samples * blocks_.count()));
  }

  int64_t cost_of_task() const {
    if (!blocks_.turns || tasks_ == 0) return blocks_.cost_of_box();
    const int64_t boxes = ceil_div(blocks_.problem.boxes, blocks_.problem.samples * parts_);
    return std::min(boxes, kTaskBytes) * blocks_.cost_of_box();
  }

  /// For boxes of one image.
  void align(const Call<RoiAlign>& call, std::span<const AlignedBoxes::Entry> boxes,
             AxisSpan channels, Worker& worker) const {
    if (boxes.empty() || boxes[0].bins.sample < 0) return;
    ConstRun image = run_of(call.in.src).at(blocks_.in_image(boxes[0].bins.sample, channels.first));
    if (blocks_.turns) image = worker.image.turn(image, channels.size(), boxes);
    for (const AlignedBoxes::Entry& entry : boxes) {
      worker.passes.align(entry.bins, image, channels.size(),
                          run_of(call.out.dst).at(blocks_.in_bins(entry.box, channels.first)),
                          should_stream(call.out.dst));
    }
  }

  ChannelBlocks blocks_;
  AlignedBoxes boxes_;
  int64_t parts_, tasks_, chunk_;
  WorkerScratch<Worker> workers_;
};

template <class W>
class BoxSpreader {
 public:
  BoxSpreader(const RoiAlignProblem& problem, const Device& device, Arena& arena)
      : blocks_(problem, sizeof(W)),
        boxes_(problem, arena),
        band_(choose_band()),
        tasks_(problem.samples * blocks_.count() * bands()),
        chunk_(even_chunk(device, tasks_, cost_of_task())),
        workers_(*this, workers_for(device, tasks_, chunk_), arena) {}

  void run(const Call<RoiAlignBackward>& call) const {
    if (call.problem.has_no_terms()) return clear(call.device, call.out.grad_src);
    boxes_.sort({call.in.boxes});
    parallel_work(call.device, tasks_, chunk_, [&](int id, int64_t begin, int64_t end) {
      Worker worker = workers_.of(id, *this);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % bands() * band_;
        spread(call, task / bands() / blocks_.count(), blocks_[task / bands() % blocks_.count()],
               {first, std::min(first + band_, call.problem.height)}, worker);
      }
      hwy::FlushStream();
    });
  }

 private:
  struct Worker {
    W* sums;
    BoxPasses<W> passes;

    Worker(const BoxSpreader& plan, Arena& arena)
        : sums(arena.take<W>(plan.band_ * plan.blocks_.problem.width, plan.blocks_.block)),
          passes(plan.blocks_.problem, plan.blocks_.block, arena) {}
  };

  int64_t bands() const { return ceil_div(blocks_.problem.height, band_); }

  /// A box is read again for each band that it reaches, so bands are not made very low.
  int64_t choose_band() const {
    constexpr int64_t kCachedBytes = 1 << 20;
    constexpr int64_t kLowest = 8;
    constexpr int64_t kFewestTasks = 16;
    const RoiAlignProblem& problem = blocks_.problem;
    if (problem.has_no_terms()) return 1;
    const int64_t fitting = kCachedBytes / int64_t{sizeof(W)} / blocks_.block / problem.width;
    const int64_t for_threads = ceil_div(kFewestTasks, problem.samples * blocks_.count());
    const int64_t wanted =
        std::max(std::min(fitting, ceil_div(problem.height, for_threads)), kLowest);
    return ceil_div(problem.height, ceil_div(problem.height, wanted));
  }

  int64_t cost_of_task() const {
    const RoiAlignProblem& problem = blocks_.problem;
    if (tasks_ == 0) return 0;
    const int64_t boxes = ceil_div(problem.boxes, problem.samples * bands());
    return std::min(band_ * problem.width * blocks_.block, kTaskBytes) * 8 +
           std::min(boxes, kTaskBytes) * blocks_.cost_of_box();
  }

  void spread(const Call<RoiAlignBackward>& call, int64_t sample, AxisSpan channels, AxisSpan rows,
              Worker& worker) const {
    const RoiAlignProblem& problem = call.problem;
    const int64_t pixels = rows.size() * problem.width;
    std::fill_n(worker.sums, pixels * channels.size(), W{0});
    for (const AlignedBoxes::Entry& entry : boxes_.of(sample)) {
      const AxisSpan reach = entry.bins.down.reach();
      if (reach.end <= rows.first || reach.first >= rows.end) continue;
      worker.passes.spread(entry.bins,
                           run_of(call.in.grad_dst).at(blocks_.in_bins(entry.box, channels.first)),
                           channels.size(), rows, worker.sums);
    }
    const Run image = run_of(call.out.grad_src).at(blocks_.in_image(sample, channels.first));
    const bool stream = should_stream(call.out.grad_src);
    if (blocks_.turns) {
      return rows_to_planes<W>({worker.sums, channels.size()}, channels.size(), pixels,
                               image.at(rows.first * problem.width), problem.pixels(), stream);
    }
    store_run(worker.sums, pixels * problem.channels,
              image.at(rows.first * problem.width * problem.channels), stream);
  }

  ChannelBlocks blocks_;
  AlignedBoxes boxes_;
  int64_t band_, tasks_, chunk_;
  WorkerScratch<Worker> workers_;
};

const char* unless_orders_are_mixed(const RoiAlignProblem& problem) {
  return problem.has_mixed_orders ? nullptr : "it is for channels-last images with row-major bins";
}

template <class Op, template <class> class Engine>
void run_on_boxes(const Call<Op>& call) {
  call.template scratch<EitherWidth<Engine>>().run(call);
  check_batch_indices(call.problem.rule, call.in.boxes);
}

template <class Op, template <class> class Engine>
constexpr Kernel<Op> kRoiAlignKernels[] = {{.name = "x86.separable.mixed",
                                            .packing = {.contiguous = {"boxes"}},
                                            .declines = decline_if<Op, unless_orders_are_mixed>,
                                            .workspace = reserve<EitherWidth<Engine>>,
                                            .run = run_on_boxes<Op, Engine>},
                                           {.name = "x86.separable",
                                            .packing = kRoiAlignPacking,
                                            .workspace = reserve<EitherWidth<Engine>>,
                                            .run = run_on_boxes<Op, Engine>}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<RoiAlign> kernel_table<RoiAlign, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRoiAlignKernels<RoiAlign, x86::simd::BoxAligner>;
}

template <>
KernelTable<RoiAlignBackward> kernel_table<RoiAlignBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRoiAlignKernels<RoiAlignBackward, x86::simd::BoxSpreader>;
}

}  // namespace tenon::detail
