#pragma once

#include "x86/runtime/streaming.h"
#include "x86/simd/simd.h"

// Writing large outputs. "To stream" here always means to use non-temporal stores, which go to
// memory without passing through the cache. They pay only for whole, aligned cache lines, while
// kernels such as gathers produce their output in pieces of any size. A Writer joins such pieces
// into whole lines. A loop that computes its output a vector at a time can use Sink, in runs.h.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// An ordinary store first reads its cache line, which doubles the traffic of an output. A
/// streaming store does not, but leaves nothing in the cache for the next operator. It wins once
/// the output would not have stayed there anyway.
inline bool should_stream(int64_t output_bytes) { return output_bytes >= streaming_threshold(); }

/// Writes one contiguous run of output, which may have any alignment.
///
/// Producers fill a small buffer, where they may overshoot by whole vectors, and so need no tail
/// loops. The buffer mirrors the output's position in its cache line, and only complete lines are
/// streamed: a partly streamed line costs the memory controller a read after all.
class Writer {
 public:
  static constexpr int64_t kCapacity = 4096;  ///< The most bytes in one `commit`.
  static constexpr int64_t kOvershoot = 2 * kLine;

  Writer() = default;
  Writer(void* dst, bool stream) { open(dst, stream); }
  /// Into a contiguous tensor, from element `first` on.
  Writer(const TensorND& dst, int64_t first)
      : Writer(dst.as<uint8_t>() + first * dst.layout.element_size(),
               should_stream(dst.layout.span_bytes())) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { close(); }

  void open(void* dst, bool stream) {
    dst_ = static_cast<uint8_t*>(dst);
    stream_ = stream;
    begin_ = end_ = stream ? static_cast<int64_t>(address_of(dst) % kLine) : 0;
  }

  /// Where to put the next bytes.
  template <class T = uint8_t>
  T* next() {
    return reinterpret_cast<T*>(buffer_.data() + end_);
  }

  /// Appends the `bytes` that have been put at `next()` to the output.
  void commit(int64_t bytes) {
    if (!stream_) return store(buffer_.data(), bytes);
    end_ += bytes;
    if (end_ < kLine) return;
    // The start of the first line belongs to someone else.
    const int64_t first = begin_ > 0 ? kLine : 0;
    if (begin_ > 0) store(buffer_.data() + begin_, kLine - begin_);
    const int64_t whole = end_ / kLine * kLine;
    stream_lines(buffer_.data() + first, whole - first);
    std::memcpy(buffer_.data(), buffer_.data() + whole, kLine);
    begin_ = 0;
    end_ -= whole;
  }

  /// Copies bytes that already lie in memory, bypassing the buffer with all the whole lines.
  void append(const void* data, int64_t bytes) {
    const auto* src = static_cast<const uint8_t*>(data);
    if (!stream_) return store(src, bytes);
    if (end_ > 0) {
      const int64_t head = std::min(bytes, kLine - end_);
      std::memcpy(next(), src, head);
      commit(head);
      src += head;
      bytes -= head;
    }
    const int64_t whole = bytes / kLine * kLine;
    stream_lines(src, whole);
    if (bytes == whole) return;
    std::memcpy(next(), src + whole, bytes - whole);
    end_ += bytes - whole;
  }

  /// Writes `count` elements, where `vector_at(i)` gives those from i on. Stores retire in order,
  /// so passing through the buffer would hold the streaming ones up: only the ends do.
  template <class T, class VectorAt>
  HWY_INLINE void generate(int64_t count, const VectorAt& vector_at) {
    constexpr int64_t kSize = sizeof(T);
    const Tag<T> d;
    const auto buffered = [&](int64_t first, int64_t n) {
      for (int64_t i = 0; i < n; i += kLanes<T>) hn::StoreU(vector_at(first + i), d, next<T>() + i);
      commit(n * kSize);
    };
    const int64_t head = end_ > 0 ? std::min(count, (kLine - end_) / kSize) : 0;
    if (head > 0) buffered(0, head);
    const int64_t body = (count - head) / (kLine / kSize) * (kLine / kSize);
    T* const dst = reinterpret_cast<T*>(dst_);
    if (stream_) {
      for (int64_t i = 0; i < body; i += kLanes<T>) hn::Stream(vector_at(head + i), d, dst + i);
    } else {
      for (int64_t i = 0; i < body; i += kLanes<T>) hn::StoreU(vector_at(head + i), d, dst + i);
    }
    dst_ += body * kSize;
    if (head + body < count) buffered(head + body, count - head - body);
  }

  template <class T>
  void fill(T value, int64_t count) {
    // The C library's fill of bytes takes whole cache lines without reading them.
    if (!stream_ && (sizeof(T) == 1 || std::bit_cast<hwy::MakeUnsigned<T>>(value) == 0)) {
      std::memset(dst_, static_cast<uint8_t>(value), count * sizeof(T));
      dst_ += count * sizeof(T);
      return;
    }
    generate<T>(count, [value](int64_t /*i*/) { return hn::Set(Tag<T>(), value); });
  }

 private:
  void store(const uint8_t* src, int64_t bytes) {
    std::memcpy(dst_, src, bytes);
    dst_ += bytes;
  }

  void stream_lines(const uint8_t* src, int64_t bytes) {
    const Tag<uint8_t> d;
    uint8_t* const dst = dst_;
    for (int64_t i = 0; i < bytes; i += kLine) {
      for (int64_t j = i; j < i + kLine; j += kLanes<uint8_t>) {
        hn::Stream(hn::LoadU(d, src + j), d, dst + j);
      }
    }
    dst_ = dst + bytes;
  }

  void close() {
    if (!stream_) return;
    store(buffer_.data() + begin_, end_ - begin_);
    hwy::FlushStream();
  }

  alignas(kLine) std::array<uint8_t, kLine + kCapacity + kOvershoot> buffer_;  // Not cleared.
  uint8_t* dst_ = nullptr;
  int64_t begin_ = 0, end_ = 0;  // The bytes of the buffer that are not written yet.
  bool stream_ = false;
};

template <class T>
void parallel_fill(const Device& device, T* dst, int64_t count, T value) {
  const bool stream = should_stream(count * int64_t{sizeof(T)});
  parallel_for(
      device, count, even_chunk(device, count, sizeof(T), kLine),
      [&](int64_t begin, int64_t end) { Writer(dst + begin, stream).fill(value, end - begin); });
}

/// Zeroes a contiguous tensor, from element `first` on if it has that many.
inline void clear(const Device& device, const TensorND& dst, int64_t first = 0) {
  if (first >= dst.layout.numel()) return;
  const int64_t skipped = first * dst.layout.element_size();
  parallel_fill<uint8_t>(device, dst.as<uint8_t>() + skipped, dst.layout.span_bytes() - skipped, 0);
}

/// Fills a contiguous index tensor likewise.
inline void pad_index(const Device& device, const TensorND& dst, int64_t first, int64_t value) {
  if (first >= dst.layout.numel()) return;
  visit_index(dst.layout.dtype(), [&]<class Index>(Index) {
    parallel_fill(device, dst.as<Index>() + first, dst.layout.numel() - first,
                  static_cast<Index>(value));
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
