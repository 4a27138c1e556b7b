#include "binding.h"

namespace tenon::python {

void bind_operators(nb::module_& module) {
  bind<Argmax>(module);
  bind<Argmin>(module);
  bind<Bincount>(module);
  bind<CondTake>(module);
  bind<CountNonZero>(module);
  bind<CsrMatMul>(module);
  bind<CsrNnz>(module);
  bind<CsrToDense>(module);
  bind<Cumsum>(module);
  bind<DenseToCsr>(module);
  bind<Gather>(module);
  bind<GatherElements>(module);
  bind<GatherND>(module);
  bind<IndexingOneHot>(module);
  bind<IndexingSetOneHot>(module);
  bind<NonZero>(module);
  bind<Scatter>(module);
  bind<ScatterElements>(module);
  bind<ScatterND>(module);
  bind<Sort>(module);
  bind<TopK>(module);
  bind<Unique>(module);
}

}  // namespace tenon::python
