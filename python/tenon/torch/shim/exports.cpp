// The functions that Python calls, through ctypes. A text that one returns lasts until the same
// thread calls another.

#include "routes.h"
#include "thread_log.h"

namespace tenon::shim {
namespace {

const char* lend(std::string text) {
  thread_local std::string lent;
  lent = std::move(text);
  return lent.c_str();
}

void add_all_routes() {
  static Table& table = *new Table;
  for (const auto add :
       {attention::add_routes,     convolution::add_routes,  elementwise::add_routes,
        embedding::add_routes,     foreach::add_routes,      indexing::add_routes,
        loss::add_routes,          matmul::add_routes,       movement::add_routes,
        normalization::add_routes, optimizer::add_routes,    pooling::add_routes,
        ragged::add_routes,        reduction::add_routes,    selection::add_routes,
        torchvision::add_routes,   quantization::add_routes, random::add_routes,
        ctc::add_routes,           recurrent::add_routes,    padding::add_routes,
        warp::add_routes,          resize::add_routes,       activation::add_routes})
    add(table);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Registers the routes, once. It gives the message of a failure, or an empty text.
const char* tenon_torch_start(bool shares_openmp) {
  try {
    set_shares_openmp(shares_openmp);
    add_all_routes();
    return "";
  } catch (const std::exception& error) {
    return lend(error.what());
  }
}

const char* tenon_torch_operators() { return lend(operator_names()); }

void tenon_torch_install(const char* names, bool always, bool allow_winograd) {
  install(operators_named(names), always, allow_winograd);
}

const char* tenon_torch_take_installed_counts() { return lend(take_installed_counts()); }

int64_t tenon_torch_open_log(const char* names) { return open_log(operators_named(names)); }

void tenon_torch_close_log(int64_t log) { close_log(log); }

const char* tenon_torch_take_logged_counts(int64_t log) { return lend(take_logged_counts(log)); }

/// What the switches now allow to a group of operators on a GPU, in words.
const char* tenon_torch_gpu_options(int switches, bool is_16_bit) {
  const std::optional<CudaOptions> options =
      gpu_options(static_cast<Switches>(switches), is_16_bit);
  if (!options) return "left to PyTorch";
  return lend(std::string(options->allow_tf32 ? "TF32" : "no TF32") +
              (options->allow_nondeterministic ? ", not repeatable" : ", repeatable"));
}
}
#pragma GCC visibility pop

}  // namespace tenon::shim
