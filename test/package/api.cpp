// Every step of a call, and errors that cross the library's boundary.

#include <tenon/tenon.h>

#include <cstring>

using namespace tenon;

namespace {

bool gathers() {
  float table[] = {10, 11, 12, 13, 14, 15};
  int64_t coords[] = {0, 2, 1, 0};
  float result[2] = {};
  char scratch[1024];

  Handle handle = Handle::x86();
  auto gather = handle.create_operator<GatherND>({.batch_dims = 0});

  TensorND src{table, {{2, 3}, DType::f32}};
  TensorND index{coords, {{2, 2}, DType::i64}};
  TensorND dst{result, gather.deduce_layout({src.layout, index.layout}).dst};

  size_t bytes = gather.get_workspace_in_bytes({src.layout, index.layout}, {dst.layout});
  gather.check_exec({src.layout, index.layout}, {dst.layout}, bytes);
  gather.exec({.src = src, .index = index}, {.dst = dst}, Workspace{scratch, bytes});
  handle.sync();
  if (result[0] != 12 || result[1] != 13) return false;

  coords[3] = 4;
  try {
    gather.exec({src, index}, {dst});
  } catch (const IndexError& error) {
    return std::strcmp(error.what(),
                       "GatherND: index[1, 1] = 4 is out of range for axis 1 of src f32[2,3]") == 0;
  }
  return false;
}

bool has_cuda_or_says_why_not() {
  try {
    CUstream_st* s = nullptr;
    Handle::cuda({.device = 0, .stream = s}).sync();
    return HAS_CUDA != 0;
  } catch (const UnsupportedError& error) {
    return std::strstr(error.what(), HAS_CUDA != 0 ? "driver" : "TENON_WITH_CUDA") != nullptr;
  }
}

}  // namespace

int main() { return gathers() && has_cuda_or_says_why_not() ? 0 : 1; }
