#include "binding.h"

namespace tenon::python {

void bind_operators(nb::module_& module) {
  bind<CountNonZero>(module);
  bind<CsrNnz>(module);
  bind<GatherND>(module);
  bind<IndexingOneHot>(module);
  bind<IndexingSetOneHot>(module);
  bind<NonZero>(module);
}

}  // namespace tenon::python
