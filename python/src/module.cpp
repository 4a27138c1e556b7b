#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "direct_arrays.h"
#include "handles.h"
#include "operators.h"

namespace tenon::python {
namespace {

/// Raises `Exception` as the class of that name in tenon._errors.
template <class Exception>
void translate(const char* name) {
  nb::object type = nb::module_::import_("tenon._errors").attr(name);
  const auto translator = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Exception& error) {
      PyErr_SetString(static_cast<PyObject*>(python_type), error.what());
    }
  };
  nb::register_exception_translator(translator, type.release().ptr());
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tenon;
  python::translate<Error>("Error");  // Later translators are tried first.
  python::translate<LayoutError>("LayoutError");
  python::translate<IndexError>("IndexError");
  python::translate<UnsupportedError>("UnsupportedError");
  python::translate<DeviceError>("DeviceError");

  module.attr("__version__") = version();
  module.def("build_info", [] {
    nanobind::dict libraries;
    for (const auto& [name, text] : build_info()) libraries[name.c_str()] = text;
    libraries["nanobind"] = std::to_string(NB_VERSION_MAJOR) + "." +
                            std::to_string(NB_VERSION_MINOR) + "." +
                            std::to_string(NB_VERSION_PATCH);
    return libraries;
  });
  python::prepare_numpy();
  python::bind_handles(module);
  python::bind_operators(module);
}
