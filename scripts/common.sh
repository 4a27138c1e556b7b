# shellcheck shell=bash
# What the other scripts share. Sourcing it moves to the root of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034
{
  LIBRARY_PACKAGES=(g++ cmake ninja-build libfmt-dev libhwy-dev libdnnl-dev)
  TEST_PACKAGES=(libgtest-dev libgmock-dev libboost-context-dev libbenchmark-dev libdlpack-dev zlib1g-dev)
  PYTHON_PACKAGES=(python3 python3-venv python3-dev)
  PYTHON=$PWD/build/venv/bin/python
  JOBS=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
}
export CMAKE_BUILD_PARALLEL_LEVEL=$JOBS

say() { printf '\n== %s\n' "$*"; }
has() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the script, and stops.
usage() {
  sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}" >&2
  exit 2
}

has_header() {
  local prefix flags=()
  for prefix in ${CMAKE_PREFIX_PATH:+${CMAKE_PREFIX_PATH//:/ }}; do flags+=("-I$prefix/include"); done
  echo "#include <$1>" | "${CXX:-c++}" -std=c++20 "${flags[@]}" -E -x c++ - &>/dev/null
}

# Whether a machine without apt has what a Debian package provides.
provides() {
  case $1 in
    g++) has "${CXX:-c++}" ;;
    ninja-build) has ninja ;;
    libfmt-dev) has_header fmt/core.h ;;
    libhwy-dev) [[ $(uname -m) != x86_64 ]] || has_header hwy/base.h ;;
    libdnnl-dev) [[ $(uname -m) != x86_64 ]] || has_header oneapi/dnnl/dnnl.h ;;
    libgtest-dev) has_header gtest/gtest.h ;;
    libgmock-dev) has_header gmock/gmock.h ;;
    libboost-context-dev) has_header boost/context/fiber.hpp ;;
    libbenchmark-dev) has_header benchmark/benchmark.h ;;
    libdlpack-dev) has_header dlpack/dlpack.h ;;
    libomp-dev) has_header omp.h ;;
    libtcmalloc-minimal4) [[ -z $(LD_PRELOAD=libtcmalloc_minimal.so.4 env true 2>&1) ]] ;;
    zlib1g-dev) has_header zlib.h ;;
    dataset-fashion-mnist) [[ -d /usr/share/datasets/fashion-mnist ]] ;;
    python3-venv) python3 -c 'import ensurepip, venv' 2>/dev/null ;;
    python3-dev) python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ;;
    qemu-user) has qemu-x86_64 ;;
    *) has "$1" ;;
  esac
}

# Installs the Debian packages that are missing or, without apt, names them and stops.
need() {
  local package missing=() as_root=()
  for package in "$@"; do
    if has apt-get; then
      [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] && continue
    else
      provides "$package" && continue
    fi
    missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! has apt-get; then
    echo "Install your system's counterparts of these Debian packages: ${missing[*]}" >&2
    exit 1
  fi
  say "Installing with apt: ${missing[*]}"
  if ((EUID != 0)); then
    has sudo || { echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2; exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The best of Tenon's instruction sets that this processor has.
best_isa() {
  if grep -qw avx512bw /proc/cpuinfo; then echo avx512; elif grep -qw avx2 /proc/cpuinfo; then echo avx2; else echo sse4; fi
}

has_gpu() { has nvidia-smi && nvidia-smi -L &>/dev/null; }

# Unpacks the headers of cudnn-frontend, and of cuDNN if the toolkit lacks them, from NVIDIA's wheels.
# Without them Tenon builds all the same, which CI does not accept.
need_cudnn_headers() {
  local root=$PWD/build/cudnn wheels=() wheel
  export CMAKE_INCLUDE_PATH=$root/include:$root/nvidia/cudnn/include${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH}
  [[ ! -f $root/include/cudnn_frontend.h ]] || return 0
  wheels=(nvidia-cudnn-frontend~=1.35.0)
  [[ -f $(dirname "$(realpath "$(command -v nvcc)")")/../include/cudnn_graph.h ]] ||
    has_header cudnn_version.h || wheels+=("nvidia-cudnn-cu$(cuda_major)")
  need "${PYTHON_PACKAGES[@]}"
  make_venv
  say "Unpacking with pip, in build/cudnn: ${wheels[*]}"
  "$PYTHON" -m pip download --quiet --disable-pip-version-check --no-deps -d "$root" "${wheels[@]}" ||
    { [[ -z ${CI:-} ]] && return; }
  for wheel in "$root"/*.whl; do "$PYTHON" -m zipfile -e "$wheel" "$root" && rm "$wheel"; done
}

cuda_major() { nvcc --version | sed -n 's/.*release \([0-9]*\).*/\1/p'; }
make_venv() { [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv; }

# Settings for every build: CUDA from its usual place, for one architecture, and ccache if present.
# Its arguments are the options for CMake, if they are known.
# shellcheck disable=SC2120
prepare_build() {
  if ! has nvcc && [[ -x /usr/local/cuda/bin/nvcc ]]; then PATH+=:/usr/local/cuda/bin; fi
  if has_gpu; then export CUDAARCHS=${CUDAARCHS:-native}; else export CUDAARCHS=${CUDAARCHS:-90}; fi
  if has nvcc && [[ $* != *-DTENON_WITH_CUDA=OFF* ]]; then need_cudnn_headers; fi
  if has ccache; then
    export CXX=${CXX:-c++} # Or pip's build calls the same compiler by another name, and misses.
    CCACHE_DIR=$(ccache --get-config cache_dir) # Or a later XDG_CACHE_HOME moves it to an empty place.
    export CCACHE_DIR
    export PYTHONCOERCECLOCALE=0 # Or, with no LANG, pip sets a locale for its build, and misses.
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
  fi
}

# configure PRESET [CMAKE OPTION...]. Warnings are errors when CI is set.
configure() {
  prepare_build "$@"
  cmake --log-level=NOTICE --preset "$1" --no-warn-unused-cli -DTENON_WERROR="${CI:-OFF}" \
    -DCMAKE_CUDA_ARCHITECTURES="$CUDAARCHS" -DTENON_BUILD_PYTHON=OFF "${@:2}" >/dev/null
}

# Installs pip's arguments into the virtual environment in build/venv, which it makes if need be.
need_python() {
  need "${PYTHON_PACKAGES[@]}"
  make_venv
  say "Installing with pip, in build/venv: $*"
  "$PYTHON" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# CuPy, if there is a GPU for it.
need_cupy() {
  prepare_build
  if has_gpu && has nvcc; then
    need_python "cupy-cuda$(cuda_major)x"
  fi
}

# The release build, with the Python extension.
configure_with_python() {
  need_python -r python/requirements.txt
  configure release -DTENON_BUILD_PYTHON=ON -DPython_EXECUTABLE="$PYTHON"
}

# Builds the wheel in build/dist, and installs it in build/venv.
install_wheel() {
  prepare_build
  rm -rf build/dist
  "$PYTHON" -m pip wheel --quiet --disable-pip-version-check --no-build-isolation --no-deps \
    --config-settings=cmake.define.TENON_WERROR="${CI:-OFF}" --wheel-dir build/dist .
  need_python --force-reinstall --no-deps build/dist/*.whl
}
