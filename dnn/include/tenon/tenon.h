#pragma once

// The whole public API, less the checker (tenon/checker.h).

#include "tenon/buffer.h"
#include "tenon/error.h"
#include "tenon/handle.h"
#include "tenon/ops/count_nonzero.h"
#include "tenon/ops/csr_nnz.h"
#include "tenon/ops/gather_nd.h"
#include "tenon/ops/indexing_one_hot.h"
#include "tenon/ops/nonzero.h"
#include "tenon/version.h"
