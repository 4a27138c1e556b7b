#pragma once

#include <stdexcept>

#include "tenon/detail/export.h"

namespace tenon {

/// The base of everything that Tenon throws, std::bad_alloc aside.
class TENON_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad layouts, parameters, pointers, overlap or workspace. Nothing was written.
class TENON_API LayoutError : public Error {
 public:
  using Error::Error;
};

/// A bad value in an index tensor. The message names the first bad position.
class TENON_API IndexError : public Error {
 public:
  using Error::Error;
};

/// A valid request for which there is no kernel or no backend here. Nothing was written.
class TENON_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// The device or its runtime failed.
class TENON_API DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace tenon
