#include "idx_file.h"

#include <zlib.h>

#include <array>
#include <filesystem>
#include <memory>
#include <stdexcept>

namespace {

[[noreturn]] void reject(const std::string& path, const std::string& why) {
  throw std::runtime_error(path + " " + why);
}

/// zlib passes an uncompressed file through.
std::vector<uint8_t> read_all(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) reject(path, "cannot be opened");
  std::vector<uint8_t> bytes;
  std::array<uint8_t, 1 << 16> piece{};
  for (int count = 0; (count = gzread(file.get(), piece.data(), piece.size())) > 0;) {
    bytes.insert(bytes.end(), piece.begin(), piece.begin() + count);
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK)
    reject(path, status == Z_BUF_ERROR ? "is truncated" : "is damaged or unreadable");
  return bytes;
}

}  // namespace

IdxFile read_idx(const std::string& path, int rank) {
  const std::string found = std::filesystem::exists(path) ? path : path + ".gz";
  std::vector<uint8_t> bytes = read_all(found);
  if (bytes.empty()) reject(found, "is empty");

  // Two zeros, the element type (8 for bytes) and the rank, then each extent, big-endian.
  const int header = 4 + 4 * rank;
  if (std::ssize(bytes) < header || bytes[0] != 0 || bytes[1] != 0 || bytes[2] != 8 ||
      bytes[3] != rank) {
    reject(found, "is not an IDX file of bytes with rank " + std::to_string(rank));
  }
  tenon::Shape shape;
  double size = 1;  // Exact for any real file, and it cannot overflow for a false one.
  for (int at = 4; at < header; at += 4) {
    int64_t extent = 0;
    for (int i = 0; i < 4; ++i) extent = extent << 8 | bytes[at + i];
    shape.push_back(extent);
    size *= static_cast<double>(extent);
  }
  bytes.erase(bytes.begin(), bytes.begin() + header);
  if (size != static_cast<double>(bytes.size())) {
    reject(found,
           "has " + std::to_string(bytes.size()) + " bytes for the shape " + to_string(shape));
  }
  if (bytes.empty()) reject(found, "has no elements");
  return {shape, std::move(bytes)};
}
