#include "../routes.h"

namespace tenon::shim::padding {

void add_routes(Table&) {}

}  // namespace tenon::shim::padding
