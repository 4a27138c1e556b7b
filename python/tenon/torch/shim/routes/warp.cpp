#include "../routes.h"

namespace tenon::shim::warp {

void add_routes(Table&) {}

}  // namespace tenon::shim::warp
