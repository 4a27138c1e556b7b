#include "tenon/extension.h"

#include <exception>
#include <mutex>

#include "common/dispatch/any_kernel.h"

namespace tenon {

const HandleInfo& KernelContext::handle_info() const { return device_.info; }

void KernelContext::parallel_for(int64_t size, int64_t chunk,
                                 const std::function<void(int64_t, int64_t)>& body) const {
  detail::require(size >= 0 && chunk > 0,
                  "parallel_for: size = {} must not be negative, and chunk = {} must be positive",
                  size, chunk);
  std::mutex mutex;
  std::exception_ptr thrown;
  device_.run_chunks(size, chunk, [&](int /*worker*/, int64_t begin, int64_t end) {
    try {
      body(begin, end);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!thrown) thrown = std::current_exception();
    }
  });
  if (thrown) std::rethrow_exception(thrown);
}

void KernelContext::size_outputs(const std::function<int64_t()>& count) const {
  if (allocate_ != nullptr) (*allocate_)(count());
}

namespace detail {

class UsersKernel final : public AddedKernel {
 public:
  explicit UsersKernel(ErasedKernel kernel) : kernel_(std::move(kernel)) {}

  std::string_view name() const override { return kernel_.name; }
  AnyPacking packing() const override {
    return {kernel_.contiguous, kernel_.dense, kernel_.alike, kernel_.images,
            /*is_all_contiguous=*/backend == Backend::naive};
  }

  const char* declines(const Offer& offer) const override { return ask(kernel_.declines, offer); }
  void reserve(const Offer& offer, Arena& arena) const override { take_workspace(offer, arena); }
  bool yields(const Offer& /*offer*/) const override { return false; }

  void run(const Offer& offer, Arena arena, const AllocateOutputs* allocate) const override {
    kernel_.run({offer.device, take_workspace(offer, arena), allocate}, offer.param,
                offer.operands);
  }

 private:
  template <class Result>
  static Result ask(const ErasedKernel::Function<Result>& function, const Offer& offer) {
    return function ? function({offer.device, {}, nullptr}, offer.param, offer.operands) : Result{};
  }

  Workspace take_workspace(const Offer& offer, Arena& arena) const {
    const size_t bytes = ask(kernel_.workspace, offer);
    return {arena.take<std::byte>(static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX))), bytes};
  }

  ErasedKernel kernel_;
};

namespace {

/// Guards changes to every operator's list of added kernels. Reading one takes no lock.
std::mutex added_kernels_mutex;

AddedKernel* find_added(const Definition& definition, std::string_view name) {
  AddedKernel* added = definition.newest_added;
  while (added != nullptr && (added->is_withdrawn || added->name() != name)) added = added->older;
  return added;
}

bool has_kernel(const Definition& definition, std::string_view name) {
  const auto has_name = [&](const AnyKernel& kernel) { return kernel.name() == name; };
  for (const Backend backend : {Backend::naive, Backend::x86, Backend::cuda}) {
    if (definition.any_kernel(backend, Isa::sse4, has_name)) return true;
  }
  return find_added(definition, name) != nullptr;
}

void push_kernel(const Definition& definition, Backend backend, ErasedKernel kernel) {
  const std::lock_guard lock(added_kernels_mutex);
  require(!has_kernel(definition, kernel.name), "register_kernel: {} already has a kernel '{}'",
          definition.signature.name, kernel.name);
  auto* const added = new UsersKernel(std::move(kernel));
  added->backend = backend;
  added->older = definition.newest_added;
  definition.newest_added.store(added, std::memory_order_release);
}

}  // namespace

void add_reference(const Definition& definition, ErasedKernel::Function<void> run) {
  push_kernel(definition, Backend::naive, {"naive", {}, {}, {}, {}, {}, {}, std::move(run)});
}

void add_kernel(const Definition& definition, Backend backend, ErasedKernel kernel) {
  const char* const op = definition.signature.name;
  require(backend == Backend::x86 || backend == Backend::cuda,
          "register_kernel: a kernel of {} must be for x86 or cuda, not {}", op, backend);
  require(!kernel.name.empty() && kernel.run,
          "register_kernel: a kernel of {} needs a name and a function to run", op);
  push_kernel(definition, backend, std::move(kernel));
}

void remove_kernel(const Definition& definition, std::string_view name) {
  const std::lock_guard lock(added_kernels_mutex);
  AddedKernel* const added = find_added(definition, name);
  require(added != nullptr && added->backend != Backend::naive,
          "unregister_kernel: no kernel '{}' was registered for {}", name,
          definition.signature.name);
  added->is_withdrawn = true;
}

}  // namespace detail
}  // namespace tenon
