#include "common/ops/normalization/batch_norm.h"

#include "common/dispatch/define.h"

template struct tenon::detail::Defined<tenon::BatchNorm>;
template struct tenon::detail::Defined<tenon::BatchNormBackward>;
template struct tenon::detail::Defined<tenon::GroupNorm>;
template struct tenon::detail::Defined<tenon::GroupNormBackward>;
