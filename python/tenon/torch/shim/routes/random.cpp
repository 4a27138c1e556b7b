#include "../routes.h"

namespace tenon::shim::random {

void add_routes(Table&) {}

}  // namespace tenon::shim::random
