#include "common/ops/normalization/batch_norm.h"

#include "common/dispatch/operator_impl.h"

template class tenon::Operator<tenon::BatchNorm>;
template class tenon::Operator<tenon::BatchNormBackward>;
template class tenon::Operator<tenon::GroupNorm>;
template class tenon::Operator<tenon::GroupNormBackward>;
