// A stand-in for libcuda.so.1. cuDNN offers the engines that compile a kernel only if it finds a
// driver with these functions, and it loads each kernel that it has compiled.

#include "tenon/detail/export.h"

namespace {

constexpr int kSuccess = 0;
constexpr int kNoDevice = 100;

int pretend_to_make(void** object) {
  static int anything;
  *object = &anything;
  return kSuccess;
}

}  // namespace

// In C's calling convention, a function may ignore the arguments after those that it names.
extern "C" {

TENON_API int cuLibraryLoadData(void** library) { return pretend_to_make(library); }
TENON_API int cuLibraryGetKernel(void** kernel) { return pretend_to_make(kernel); }
TENON_API int cuKernelGetFunction(void** function) { return pretend_to_make(function); }
TENON_API int cuLibraryUnload() { return kSuccess; }
TENON_API int cuModuleLoadData(void** module) { return pretend_to_make(module); }
TENON_API int cuModuleGetFunction(void** function) { return pretend_to_make(function); }
TENON_API int cuModuleUnload() { return kSuccess; }

TENON_API int cuDriverGetVersion(int* version) {
  *version = 13000;
  return kSuccess;
}

TENON_API int cuGetErrorName(int /*error*/, const char** name) {
  *name = "CUDA_ERROR_NO_DEVICE";
  return kSuccess;
}
TENON_API int cuGetErrorString(int error, const char** text) { return cuGetErrorName(error, text); }

TENON_API int cuCtxGetCurrent() { return kNoDevice; }
TENON_API int cuCtxGetLimit() { return kNoDevice; }
TENON_API int cuCtxPopCurrent() { return kNoDevice; }
TENON_API int cuCtxPushCurrent() { return kNoDevice; }
TENON_API int cuDeviceGet() { return kNoDevice; }
TENON_API int cuDeviceGetCount() { return kNoDevice; }
TENON_API int cuKernelGetAttribute() { return kNoDevice; }
TENON_API int cuKernelSetAttribute() { return kNoDevice; }
TENON_API int cuLaunchCooperativeKernel() { return kNoDevice; }
TENON_API int cuLaunchKernel() { return kNoDevice; }
TENON_API int cuLaunchKernelEx() { return kNoDevice; }
TENON_API int cuLibraryLoadFromFile() { return kNoDevice; }
TENON_API int cuLinkAddData() { return kNoDevice; }
TENON_API int cuLinkComplete() { return kNoDevice; }
TENON_API int cuLinkCreate() { return kNoDevice; }
TENON_API int cuLinkDestroy() { return kNoDevice; }
TENON_API int cuOccupancyMaxPotentialClusterSize() { return kNoDevice; }
TENON_API int cuStreamGetCtx() { return kNoDevice; }
TENON_API int cuTensorMapEncodeIm2col() { return kNoDevice; }
TENON_API int cuTensorMapEncodeTiled() { return kNoDevice; }
}
