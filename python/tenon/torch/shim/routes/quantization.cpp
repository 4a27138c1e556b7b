#include "../routes.h"

namespace tenon::shim::quantization {

void add_routes(Table&) {}

}  // namespace tenon::shim::quantization
