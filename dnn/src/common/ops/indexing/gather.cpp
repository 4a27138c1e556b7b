#include "common/ops/indexing/gather.h"

#include "common/dispatch/operator_impl.h"

template class tenon::Operator<tenon::GatherND>;
template class tenon::Operator<tenon::Gather>;
template class tenon::Operator<tenon::GatherElements>;
