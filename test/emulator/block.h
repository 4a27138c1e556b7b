#pragma once

#include <cstddef>
#include <cstdint>

// What an emulated instruction may ask of the block that is running.

namespace emulator {

/// Fails the launch, once the block has ended.
void fail_launch(const char* reason);

/// A number that no other block of any grid has.
uint64_t block_serial();

/// Whether these bytes lie within one piece of the block's shared memory.
bool is_shared(const void* address, size_t bytes);

}  // namespace emulator
