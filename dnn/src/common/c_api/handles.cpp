#include "common/c_api/boundary.h"
#include "common/dispatch/report.h"
#include "tenon/buffer.h"
#include "tenon/detail/typed_definition.h"

struct tenon_buffer {
  tenon::Buffer buffer;
};

namespace tenon::detail::c_api {
namespace {

/// Sets the fields of a backend's options from those that were given by name.
class OptionReader {
 public:
  OptionReader(const tenon_parameter* first, size_t count)
      : given_(parameters_from(first, count)) {}

  template <class T>
  void read(const char* name, T& field) {
    known_.emplace_back(name);
    for (const NamedParameter& option : given_) {
      require(option.name != name || detail::convert(option.value, field),
              "the option {} cannot be {}", name, option.value);
    }
  }

  template <class Options>
  void read_switches(Options& options) {
    read("allow_tf32", options.allow_tf32);
    read("allow_nondeterministic", options.allow_nondeterministic);
    read("require_tuned", options.require_tuned);
  }

  void refuse_others(std::string_view backend) const {
    for (const NamedParameter& option : given_) {
      require(std::find(known_.begin(), known_.end(), option.name) != known_.end(),
              "the {} backend has no option '{}'; it has {}", backend, option.name,
              known_.empty() ? "none" : join(known_));
    }
  }

 private:
  std::vector<NamedParameter> given_;
  std::vector<std::string_view> known_;
};

X86Options x86_options(OptionReader reader) {
  X86Options options;
  reader.read("threads", options.threads);
  reader.read("max_isa", options.max_isa);
  reader.read("allow_winograd", options.allow_winograd);
  reader.read_switches(options);
  reader.refuse_others("x86");
  return options;
}

CudaOptions cuda_options(OptionReader reader) {
  CudaOptions options;
  reader.read("device", options.device);
  reader.read_switches(options);
  reader.refuse_others("cuda");
  return options;
}

Handle make_handle(std::string_view backend, const OptionReader& options) {
  if (backend == "x86") return Handle::x86(x86_options(options));
  if (backend == "cuda") return Handle::cuda(cuda_options(options));
  require(backend == "naive", "the backend '{}' must be one of naive, x86, cuda", backend);
  options.refuse_others(backend);
  return Handle::naive();
}

}  // namespace
}  // namespace tenon::detail::c_api

using namespace tenon::detail::c_api;

tenon_status tenon_handle_create(const char* backend, const tenon_parameter* options,
                                 size_t option_count, tenon_handle** handle) {
  return create(handle, [&] {
    return make_handle(required_text(backend, "backend"), {options, option_count});
  });
}

tenon_status tenon_handle_create_on_pool(const tenon_parameter* options, size_t option_count,
                                         tenon_parallel_for parallel_for, void* pool,
                                         tenon_handle** handle) {
  return create(handle, [&] {
    required(parallel_for, "parallel_for");
    using Task = std::function<void(int)>;
    return tenon::Handle::x86(
        x86_options({options, option_count}), [=](int count, const Task& task) {
          const auto run = [](void* context, int i) { (*static_cast<const Task*>(context))(i); };
          parallel_for(pool, count, run, const_cast<Task*>(&task));
        });
  });
}

tenon_status tenon_handle_on_stream(const tenon_handle* handle, void* stream,
                                    tenon_handle** moved) {
  return create(moved, [&] {
    return required(handle, "handle").handle.on_stream(static_cast<CUstream_st*>(stream));
  });
}

tenon_status tenon_handle_with_hook(const tenon_handle* handle,
                                    void (*hook)(void*, const tenon_call_event*), void* context,
                                    tenon_handle** hooked) {
  return create(hooked, [&] {
    required(hook, "hook");
    return required(handle, "handle").handle.with_hook([=](const tenon::CallEvent& event) {
      const std::string op(event.op.schema().name);
      const std::string kernel(event.kernel);
      const std::string description = to_string(event);
      const tenon_call_event told{static_cast<int32_t>(event.stage), op.c_str(), kernel.c_str(),
                                  description.c_str(), event.seconds};
      hook(context, &told);
    });
  });
}

tenon_status tenon_handle_check(const tenon_handle* handle) {
  return guarded([&] { required(handle, "handle").handle.check(); });
}

tenon_status tenon_handle_sync(const tenon_handle* handle) {
  return guarded([&] { required(handle, "handle").handle.sync(); });
}

void tenon_handle_destroy(tenon_handle* handle) { delete handle; }

tenon_status tenon_buffer_create(const tenon_handle* handle, size_t size, tenon_buffer** buffer) {
  return create(buffer, [&] { return tenon::Buffer(required(handle, "handle").handle, size); });
}

void* tenon_buffer_data(const tenon_buffer* buffer) {
  return buffer == nullptr ? nullptr : buffer->buffer.data();
}

tenon_status tenon_buffer_upload(const tenon_buffer* buffer, const void* host, size_t size) {
  return guarded([&] {
    if (size > 0) required(static_cast<const char*>(host), "host");
    required(buffer, "buffer").buffer.upload(host, size);
  });
}

tenon_status tenon_buffer_download(const tenon_buffer* buffer, void* host, size_t size) {
  return guarded([&] {
    if (size > 0) required(static_cast<const char*>(host), "host");
    required(buffer, "buffer").buffer.download(host, size);
  });
}

void tenon_buffer_destroy(tenon_buffer* buffer) { delete buffer; }
