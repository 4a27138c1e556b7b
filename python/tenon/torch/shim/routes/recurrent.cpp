#include "../routes.h"

namespace tenon::shim::recurrent {

void add_routes(Table&) {}

}  // namespace tenon::shim::recurrent
