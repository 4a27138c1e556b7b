#include "common/ops/indexing/gather.h"

#include "common/dispatch/define.h"

template struct tenon::detail::Defined<tenon::GatherND>;
template struct tenon::detail::Defined<tenon::Gather>;
template struct tenon::detail::Defined<tenon::GatherElements>;
