#pragma once

#include <tenon/dims.h>

#include <cstdint>
#include <string>
#include <vector>

/// An array of bytes from an IDX file, the format of MNIST.
struct IdxFile {
  tenon::Shape shape;
  std::vector<uint8_t> bytes;
};

/// Reads `path`, or `path`.gz, which must have this rank. Any error names the file.
IdxFile read_idx(const std::string& path, int rank);
