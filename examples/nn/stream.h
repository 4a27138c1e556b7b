#pragma once

#include <tenon/handle.h>

#include <functional>

namespace nn {

/// A handle on a stream of its own, since the default stream cannot be captured.
tenon::Handle open_gpu();

/// Records all that `enqueue` puts on the handle's stream as one graph, and returns its launcher.
std::function<void()> capture(const tenon::Handle& handle, const std::function<void()>& enqueue);

}  // namespace nn
