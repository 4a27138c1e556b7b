#include "../routes.h"

namespace tenon::shim::ctc {

void add_routes(Table&) {}

}  // namespace tenon::shim::ctc
