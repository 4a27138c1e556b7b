#include <sys/mman.h>

#include <deque>

#include "support/backends.h"
#include "support/literals.h"

// Real tensors on both sides of 2^31 and past 2^32 elements.

namespace tenon::test {
namespace {

/// u8 zeros with a one at each end. On the host, the untouched pages take no memory.
class Ends {
 public:
  Ends(const Handle& handle, int64_t size) : layout_({size}, DType::u8), buffer_(handle, 0) {
    void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    host_ = {static_cast<uint8_t*>(pages), [size](uint8_t* start) { munmap(start, size); }};
    madvise(pages, size, MADV_HUGEPAGE);
    host_.get()[0] = host_.get()[size - 1] = 1;
    if (handle.info().backend != Backend::cuda) return;
    buffer_ = Buffer(handle, size);
    buffer_.upload(host_.get(), size);
  }

  TensorND tensor() const { return {buffer_.size() > 0 ? buffer_.data() : host_.get(), layout_}; }

 private:
  TensorLayout layout_;
  std::shared_ptr<uint8_t> host_;
  Buffer buffer_;
};

class Large : public OnEachBackend {
 protected:
  /// The first output of a call that allocates.
  template <class Op>
  HostTensor first_output(const Op& param, const InputsOf<Op>& in,
                          const InputsOf<Op, TensorLayout>& layouts) {
    const auto op = handle().create_operator(param);
    const Buffer scratch(handle(), op.get_workspace_in_bytes(layouts));
    std::deque<DeviceTensor> outputs;
    const auto allocate = [&](const TensorLayout& layout) {
      return outputs.emplace_back(handle(), zeros(layout.shape(), layout.dtype())).tensor().data;
    };
    op.exec(in, allocate, scratch.workspace());
    handle().sync();
    return outputs.front().read();
  }

  /// Copies three columns out of the matrix that ends where `ends` does, in two ways.
  void expect_last_columns(const ConstTensorND& ends) {
    constexpr int64_t kWidth = 1 << 16;
    const int64_t rows = ends.layout.numel() / kWidth;
    const uint8_t* const first = ends.as<uint8_t>() + ends.layout.numel() % kWidth;
    std::vector<double> columns(3 * rows);
    columns.back() = 1;
    const HostTensor expected({rows, 3}, DType::u8, columns);

    const ConstTensorND matrix(first, {{rows, kWidth}, DType::u8});
    EXPECT_EQ(first_output(Pad{{3 - kWidth}}, {matrix}, {matrix.layout}), expected);
    const ConstTensorND slice(first + kWidth - 3, {{rows, 3}, {kWidth, 1}, DType::u8});
    EXPECT_EQ(first_output(Relayout{}, {slice}, {slice.layout}), expected);
  }

  void expect_both_ends(int64_t size) {
    const Ends ends(handle(), size);
    const ConstTensorND src = ends.tensor();
    EXPECT_EQ(first_output(NonZero{}, {src}, {src.layout}), i64({1, 2}, {0, size - 1}));

    const DeviceTensor index(handle(), i64({3, 1}, {size - 1, size - 2, -size}));
    EXPECT_EQ(first_output(GatherND{}, {src, index.tensor()}, {src.layout, index.layout()}),
              HostTensor({3}, DType::u8, {1, 0, 1}));
    if (GetParam() != Backend::naive) {  // It counts as it finds: one element at a time.
      EXPECT_EQ(first_output(CountNonZero{}, {src}, {src.layout}), i64({}, {2}));
    }

    expect_last_columns(src);

    const DeviceTensor places(handle(), i64({4}, {size - 1, 0, -1, size - 2}));
    const DeviceTensor updates(handle(), HostTensor({4}, DType::u8, {2, 4, 8, 16}));
    const Buffer scratch(handle(), 64 << 10);
    handle()
        .create_operator<Scatter>({0, Reduction::add})
        .exec({src, places.tensor(), updates.tensor()}, {ends.tensor()}, scratch.workspace());
    EXPECT_EQ(first_output(GatherND{}, {src, index.tensor()}, {src.layout, index.layout()}),
              HostTensor({3}, DType::u8, {11, 16, 5}));
  }
};

TEST_P(Large, JustBelow2To31) { expect_both_ends((int64_t{1} << 31) - 2); }
TEST_P(Large, JustPast2To31) { expect_both_ends((int64_t{1} << 31) + 1); }
TEST_P(Large, JustPast2To32) { expect_both_ends((int64_t{1} << 32) + 1); }

TEST_P(Large, ElemwiseInSeveralLaunches) {
  if (GetParam() != Backend::cuda) GTEST_SKIP() << "Only CUDA cuts a call at 2^30 elements.";
  constexpr int64_t kSize = (int64_t{1} << 30) + 3;
  const Ends ends(handle(), kSize);
  const TensorND both = ends.tensor();
  handle().create_operator(Elemwise{Elemwise::Mode::add}).exec({both, both}, {both}, {});
  EXPECT_EQ(first_output(CountNonZero{}, {both}, {both.layout}), i64({}, {2}));
  const DeviceTensor index(handle(), i64({2, 1}, {0, kSize - 1}));
  EXPECT_EQ(first_output(GatherND{}, {both, index.tensor()}, {both.layout, index.layout()}),
            HostTensor({2}, DType::u8, {2, 2}));
}

INSTANTIATE_TEST_SUITE_P(, Large, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
