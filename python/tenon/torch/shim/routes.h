#pragma once

#include <ATen/ATen.h>
#include <tenon/tenon.h>

#include "kernel.h"

// The routes of each family of operators. call.h says what a route is. Each file has a namespace of
// its own, because several are compiled as one unit.

namespace tenon::shim {

namespace ops = at::_ops;

// clang-format off
namespace attention { void add_routes(Table& table); }
namespace convolution { void add_routes(Table& table); }
namespace elementwise { void add_routes(Table& table); }
namespace activation { void add_routes(Table& table); }
namespace embedding { void add_routes(Table& table); }
namespace foreach { void add_routes(Table& table); }
namespace indexing { void add_routes(Table& table); }
namespace loss { void add_routes(Table& table); }
namespace matmul { void add_routes(Table& table); }
namespace movement { void add_routes(Table& table); }
namespace normalization { void add_routes(Table& table); }
namespace optimizer { void add_routes(Table& table); }
namespace pooling { void add_routes(Table& table); }
namespace ragged { void add_routes(Table& table); }
namespace reduction { void add_routes(Table& table); }
namespace selection { void add_routes(Table& table); }
namespace resize { void add_routes(Table& table); }
namespace warp { void add_routes(Table& table); }
namespace padding { void add_routes(Table& table); }
namespace recurrent { void add_routes(Table& table); }
namespace ctc { void add_routes(Table& table); }
namespace random { void add_routes(Table& table); }
namespace quantization { void add_routes(Table& table); }
namespace torchvision { void add_routes(Table& table); }
// clang-format on

}  // namespace tenon::shim
