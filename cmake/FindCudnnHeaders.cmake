# Defines CudnnHeaders_INCLUDE_DIRS and CudnnHeaders_VERSION, for cuDNN 9 and cudnn-frontend. The
# library itself is loaded at run time. NVIDIA's wheels are searched too, in the Python on the PATH.

find_program(CudnnHeaders_PYTHON NAMES python3 python)
set(wheels)
if(CudnnHeaders_PYTHON)
  execute_process(COMMAND ${CudnnHeaders_PYTHON} -c "import sys; print(*sys.path, sep=';', end='')"
                  OUTPUT_VARIABLE wheels ERROR_QUIET)
endif()

find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ${wheels}
          PATH_SUFFIXES nvidia/cudnn/include)
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h PATHS ${wheels} PATH_SUFFIXES include)

if(CUDNN_INCLUDE_DIR)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h CudnnHeaders_VERSION
       REGEX "#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) ")
  list(TRANSFORM CudnnHeaders_VERSION REPLACE ".* " "")
  list(JOIN CudnnHeaders_VERSION . CudnnHeaders_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CudnnHeaders
  REQUIRED_VARS CUDNN_INCLUDE_DIR CUDNN_FRONTEND_INCLUDE_DIR VERSION_VAR CudnnHeaders_VERSION)
set(CudnnHeaders_INCLUDE_DIRS ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_INCLUDE_DIR})
