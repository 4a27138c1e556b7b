#include "kernel.h"

namespace tenon::shim {

Result<const Handle*> handle_for(const KernelInfo& info, const Policy& policy,
                                 const Survey& survey) {
  if (const std::optional<Decline> objection = survey.objection()) return *objection;
  const Handle* handle = nullptr;
  if (survey.device().is_cpu()) {
    handle = cpu_handle(policy.allow_winograd);
  } else {
    const std::optional<CudaOptions> options = gpu_options(info.switches, survey.is_16_bit());
    if (!options) return Decline::switched_off;
    handle = gpu_handle(survey.device().index(), *options);
    try {
      if (handle != nullptr) handle->check();
    } catch (const IndexError& error) {
      TORCH_CHECK_INDEX(false, "an earlier call on this GPU had a bad index: ", error.what());
    }
  }
  if (handle == nullptr) return Decline::backend;
  return handle;
}

void run_route(detail::FunctionRef<void()> route) {
  const InsideRoute inside;
  try {
    route();
    // NOLINTBEGIN(bugprone-empty-catch): PyTorch gives the result, or its own error.
  } catch (const LayoutError&) {
  } catch (const UnsupportedError&) {
  } catch (const IndexError&) {
  } catch (const c10::OutOfMemoryError&) {
    throw;  // A route may be part of the way through a list.
  } catch (const c10::Error&) {
    // NOLINTEND(bugprone-empty-catch)
  }
}

const RoutedOperator& Table::operator_for(std::string_view qualified_name) {
  return add_operator(qualified_name.substr(qualified_name.rfind(':') + 1));
}

void Table::add_kernel(const char* name, const char* overload, c10::KernelFunction kernel,
                       std::optional<c10::impl::CppSignature> signature) {
  registrations_.push_back(c10::Dispatcher::singleton().registerImpl(
      {name, overload}, c10::DispatchKey::BackendSelect, std::move(kernel), signature, nullptr,
      "a route of tenon.torch"));
}

}  // namespace tenon::shim
