#include "../routes.h"

namespace tenon::shim::resize {

void add_routes(Table&) {}

}  // namespace tenon::shim::resize
