#include <cuda_runtime_api.h>

#include "support/backends.h"
#include "support/graph.h"
#include "support/literals.h"

// Pending errors, streams, graphs and devices.

namespace tenon::test {
namespace {

/// A gather of one element from 0, 1, 2, whose index can be changed.
struct Lookup {
  explicit Lookup(const Handle& on, int64_t position)
      : handle(on), src(on, iota({3})), index(on, i64({1}, {position})), dst(on, f32({}, {-1})) {}

  void enqueue() const {
    handle.create_operator<GatherND>().exec({src.tensor(), index.tensor()}, {dst.tensor()});
  }

  Handle handle;
  DeviceTensor src, index, dst;
};

class CudaStreams : public WithHandle {
 protected:
  void SetUp() override {
    open(Backend::cuda);
    if (!IsSkipped()) stream_ = make_stream();
  }

  CUstream_st* stream() const { return stream_.get(); }
  Handle side() const { return handle().on_stream(stream()); }

 private:
  std::shared_ptr<CUstream_st> stream_;
};

TEST_F(CudaStreams, TheFirstErrorIsKeptUntilItIsThrownOnce) {
  const Lookup first(side(), 7);
  const Lookup second(side(), 8);
  const Lookup good(side(), 2);
  for (const Lookup* lookup : {&first, &second, &good}) lookup->enqueue();
  EXPECT_THAT([&] { side().sync(); }, throws<IndexError>("index[0] = 7"));
  EXPECT_NO_THROW(side().sync());
  EXPECT_EQ(first.dst.read(), f32({}, {0}));
  EXPECT_EQ(good.dst.read(), f32({}, {2}));

  second.enqueue();
  wait_for(stream());
  EXPECT_THAT([&] { side().check(); }, throws<IndexError>("index[0] = 8"));
  EXPECT_NO_THROW(side().check());
}

TEST_F(CudaStreams, SelectGatherAndScatterReplayAsOneGraph) {
  constexpr int64_t kCapacity = 4;
  const DeviceTensor mask(side(), zeros({2, 3}));
  const DeviceTensor table(side(), zeros({2, 3}));
  const DeviceTensor sums(side(), zeros({2, 3}));
  const DeviceTensor index(side(), zeros({kCapacity, 2}, DType::i64));
  const DeviceTensor count(side(), i64({}, {0}));
  const DeviceTensor picked(side(), zeros({kCapacity}));
  const Buffer scratch(side(), 1 << 20);
  const auto find = side().create_operator<NonZero>(
      {.order = CoordinateOrder::by_element, .capacity = kCapacity});
  const auto gather = side().create_operator<GatherND>({.bounds = Bounds::skip});
  const auto add =
      side().create_operator<ScatterND>({.reduction = Reduction::add, .bounds = Bounds::skip});
  const auto launch = capture(stream(), [&] {
    find.exec({mask.tensor()}, {index.tensor(), count.tensor()}, scratch.workspace());
    gather.exec({table.tensor(), index.tensor()}, {picked.tensor()}, scratch.workspace());
    add.exec({sums.tensor(), index.tensor(), picked.tensor()}, {sums.tensor()},
             scratch.workspace());
  });

  const auto replay = [&](const std::vector<double>& flags, const std::vector<double>& values) {
    mask.write(f32({2, 3}, flags));
    table.write(f32({2, 3}, values));
    launch(stream());
    side().sync();
    return sums.read();
  };
  EXPECT_EQ(replay({0, 1, 0, 0, 0, 1}, {1, 2, 3, 4, 5, 6}), f32({2, 3}, {0, 2, 0, 0, 0, 6}));
  EXPECT_EQ(replay({0, 0, 0, 0, 0, 0}, {9, 9, 9, 9, 9, 9}), f32({2, 3}, {0, 2, 0, 0, 0, 6}));
  EXPECT_EQ(replay({1, 1, 1, 1, 1, 0}, {10, 20, 30, 40, 50, 60}),
            f32({2, 3}, {10, 22, 30, 40, 0, 6}));
  EXPECT_EQ(count.read(), i64({}, {5}));
}

TEST_F(CudaStreams, EachStreamHasItsOwnError) {
  const Lookup bad(side(), 7);
  bad.enqueue();
  wait_for(stream());
  EXPECT_NO_THROW(handle().sync());
  EXPECT_THROW(side().check(), IndexError);
}

TEST_F(CudaStreams, APendingErrorDoesNotStopLaterScatters) {
  const Lookup bad(side(), 7);
  const DeviceTensor data(side(), iota({3}));
  const DeviceTensor index(side(), i64({}, {1}));
  const DeviceTensor sub(side(), f32({1}, {9}));
  const Buffer scratch(side(), 1024);
  bad.enqueue();
  side().create_operator<IndexingSetOneHot>().exec({data.tensor(), index.tensor(), sub.tensor()},
                                                   {data.tensor()}, scratch.workspace());
  EXPECT_THROW(side().sync(), IndexError);
  EXPECT_EQ(data.read(), f32({3}, {0, 9, 2}));
}

TEST_F(CudaStreams, AReplayReportsItsOwnBadIndex) {
  const Lookup lookup(side(), 1);
  const auto replay = capture(stream(), [&] { lookup.enqueue(); });
  for (const int64_t position : {1, 5, 4, 2}) {
    lookup.index.write(i64({1}, {position}));
    replay(stream());
  }
  EXPECT_THAT(
      [&] { side().sync(); },
      throws<IndexError>("GatherND: index[0] = 5 is out of range for axis 0 of src f32[3]"));
  EXPECT_EQ(lookup.dst.read(), f32({}, {2}));
  replay(stream());
  EXPECT_NO_THROW(side().sync());
}

TEST_F(CudaStreams, AReplayOnAnotherStreamReportsThere) {
  const Lookup lookup(side(), 5);
  const auto replay = capture(stream(), [&] { lookup.enqueue(); });
  for (int round = 0; round < 2; ++round) {
    replay(handle().info().stream);
    EXPECT_THAT([&] { handle().sync(); }, throws<IndexError>("index[0] = 5"));
    EXPECT_NO_THROW(side().sync());
  }
}

TEST_F(CudaStreams, NonZeroThenGatherReplaysOnNewData) {
  const DeviceTensor x(handle(), zeros({2, 2}));
  const DeviceTensor index(handle(), zeros({3, 2}, DType::i64));
  const DeviceTensor count(handle(), zeros({}, DType::i64));
  const DeviceTensor values(handle(), zeros({3}));
  const NonZero bounded{.order = CoordinateOrder::by_element, .capacity = 3};
  const Buffer scratch(handle(),
                       handle().create_operator(bounded).get_workspace_in_bytes({x.layout()}));
  const auto replay = capture(stream(), [&] {
    const Handle capturing = side();  // The stream's first handle, as a framework would make it.
    capturing.create_operator(bounded).exec({x.tensor()}, {index.tensor(), count.tensor()},
                                            scratch.workspace());
    capturing.create_operator<GatherND>({.bounds = Bounds::skip})
        .exec({x.tensor(), index.tensor()}, {values.tensor()});
    capturing.check();
  });
  const auto select = [&](const std::vector<double>& data) {
    x.write(f32({2, 2}, data));
    replay(stream());
    side().sync();
    return values.read();
  };
  EXPECT_EQ(select({0, 5, 0, 6}), f32({3}, {5, 6, 0}));
  EXPECT_EQ(select({1, 2, 3, 4}), f32({3}, {1, 2, 3}));
  EXPECT_EQ(count.read(), i64({}, {4}));
}

TEST_F(CudaStreams, WhatWaitsIsRefusedDuringCaptureWithoutSpoilingIt) {
  const Lookup lookup(side(), 1);
  const Buffer scratch(side(), 1 << 16);
  const auto never = [](const TensorLayout&) -> void* { throw std::logic_error("allocated"); };
  const auto replay = capture(stream(), [&] {
    EXPECT_THAT(
        [&] {
          side().create_operator<NonZero>().exec({lookup.src.tensor()}, never, scratch.workspace());
        },
        throws<UnsupportedError>("use the bounded form"));
    EXPECT_THROW(side().sync(), UnsupportedError);
    lookup.enqueue();
  });
  replay(stream());
  EXPECT_EQ(lookup.dst.read(), f32({}, {1}));
}

TEST_F(CudaStreams, HostMemoryIsRefused) {
  int pageable = 0;
  cudaDeviceGetAttribute(&pageable, cudaDevAttrPageableMemoryAccess, 0);
  if (pageable != 0) GTEST_SKIP() << "this GPU can read host memory";
  const Lookup lookup(handle(), 1);
  const HostTensor host = iota({3});
  EXPECT_THAT(
      [&] {
        handle().create_operator<GatherND>().exec({host.view(), lookup.index.tensor()},
                                                  {lookup.dst.tensor()});
      },
      throws<LayoutError>("src f32[3] is in host memory"));
}

TEST_F(CudaStreams, AMissingDeviceOrMemoryIsAClearError) {
  EXPECT_THAT([] { Handle::cuda({.device = 99}); },
              throws<UnsupportedError>("there is no device 99"));
  EXPECT_THAT([&] { Buffer(handle(), size_t{1} << 50); },
              testing::ThrowsMessage<DeviceError>(testing::MatchesRegex(
                  "CUDA failed while allocating a Buffer of 1125899906842624 bytes on GPU 0, "
                  "where [0-9]+ of [0-9]+ bytes are free: out of memory")));
  EXPECT_NO_THROW(Buffer(handle(), 1 << 20));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(CudaStreams, AnotherDeviceIsUsedButNotLeftCurrent) {
  int devices = 0;
  cudaGetDeviceCount(&devices);
  if (devices < 2) GTEST_SKIP() << "this needs two GPUs";
  Lookup lookup(Handle::cuda({.device = 1}), 2);
  lookup.enqueue();
  EXPECT_EQ(lookup.dst.read(), f32({}, {2}));
  int current = -1;
  cudaGetDevice(&current);
  EXPECT_EQ(current, 0);
  lookup.handle = handle();
  EXPECT_THAT([&] { lookup.enqueue(); }, throws<LayoutError>("is on another GPU than the handle"));
}

}  // namespace
}  // namespace tenon::test
