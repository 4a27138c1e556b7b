#pragma once

// The whole public API, less the checker (tenon/checker.h).

#include "tenon/buffer.h"
#include "tenon/error.h"
#include "tenon/handle.h"
#include "tenon/ops/argmax.h"
#include "tenon/ops/bincount.h"
#include "tenon/ops/cond_take.h"
#include "tenon/ops/count_nonzero.h"
#include "tenon/ops/csr_mat_mul.h"
#include "tenon/ops/csr_nnz.h"
#include "tenon/ops/csr_to_dense.h"
#include "tenon/ops/cumsum.h"
#include "tenon/ops/dense_to_csr.h"
#include "tenon/ops/gather.h"
#include "tenon/ops/gather_nd.h"
#include "tenon/ops/indexing_one_hot.h"
#include "tenon/ops/nonzero.h"
#include "tenon/ops/scatter.h"
#include "tenon/ops/sort.h"
#include "tenon/ops/unique.h"
#include "tenon/version.h"
