// CUB's select, as a peer of NonZero on one axis. runtimes.py compiles and loads it.

#include <thrust/iterator/counting_iterator.h>

#include <cstdint>
#include <cub/device/device_select.cuh>

namespace {

template <class T>
int select(const T* flags, int64_t* out, int64_t* count, void* scratch, size_t bytes,
           int64_t size) {
  return cub::DeviceSelect::Flagged(scratch, bytes, thrust::counting_iterator<int64_t>(0), flags,
                                    out, count, size);
}

}  // namespace

extern "C" int select_f32(const float* flags, int64_t* out, int64_t* count, void* scratch,
                          size_t bytes, int64_t size) {
  return select(flags, out, count, scratch, bytes, size);
}

extern "C" int select_bool(const bool* flags, int64_t* out, int64_t* count, void* scratch,
                           size_t bytes, int64_t size) {
  return select(flags, out, count, scratch, bytes, size);
}
