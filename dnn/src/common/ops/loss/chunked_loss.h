#pragma once

#include "common/dispatch/inner_calls.h"
#include "common/ops/loss/linear_cross_entropy.h"
#include "common/plans/mapping.h"
#include "tenon/ops/matrix_mul.h"
#include "tenon/ops/reduce.h"

// LinearCrossEntropy on any backend, as calls of MatrixMul and CrossEntropy. For each chunk of
// rows, one product gives the logits, CrossEntropy replaces them with their gradient, and two more
// products give that chunk of grad_src and add to grad_weight. So it does the same arithmetic as
// the separate operators, and nothing is computed twice.
//
// A mean divides by the count of all the labels, which a chunk does not know. So the labels are
// counted first, and each chunk's CrossEntropy is given a factor for each of its rows.
//
// A backend's products may be much faster if the number of classes is a multiple of some number.
// The weight is then copied once, with rows of zeros for the classes that are missing, and their
// logits are set to -inf, so that they have no probability and no gradient. Label smoothing would
// give them a share of the target, so with that the classes stay as they are.

namespace tenon::detail {

class ChunkedLoss {
 public:
  /// What differs between backends.
  struct Setting {
    MapEngine map;
    /// The range of a chunk's height. Each chunk reads the weight and rewrites its gradient, so it
    /// needs enough rows to hide that behind arithmetic.
    int64_t fewest_rows, most_rows;
    std::string_view product_kernel{};
    int64_t class_multiple = 1;  ///< What the classes are padded to, given `fewest_rows` or more.
  };

  ChunkedLoss(const Problem<LinearCrossEntropy>& problem, const Device& device, Arena& arena,
              const Setting& setting);

  /// A bad label counts as ignored. Reporting it is left to the caller.
  void run() const;

 private:
  /// The calls for one chunk, in order. Those for a gradient that is not wanted are absent.
  struct Chunk {
    InnerCalls::Call<MatrixMul> logits;
    InnerCalls::Call<CrossEntropy> loss;
    std::optional<InnerCalls::Call<MatrixMul>> grad_src{}, grad_weight{};
  };

  Chunk chunk_of(int64_t first, int64_t rows, bool adds) const;
  InnerCalls::Call<Reduce> summing(const TensorND& terms, const TensorND& sum) const {
    return {{}, {terms}, {sum}};
  }
  void prepare_labels() const;
  /// Sets the classes that are only padding, which lie along `axis`.
  void fill_padding(const TensorND& tensor, int axis, double value) const;
  void map(Elemwise::Mode mode, const std::array<Operand, 3>& operands, const TensorND& dst) const;

  const Problem<LinearCrossEntropy>& problem_;
  const Device& device_;
  Setting setting_;
  InnerCalls calls_;
  int64_t height_;
  TensorND labels_;  // With -1 for those that have no loss.
  TensorND flags_, count_, factors_, losses_;
  TensorND logits_, grad_logits_;        // They are one tensor, unless the gradient is narrowed.
  std::optional<TensorND> grad_weight_;  // In the wide dtype.
  std::optional<TensorND> padded_weight_;
};

inline constexpr Packing<LinearCrossEntropy> kChunkedLossPacking{.contiguous = {"labels"}};

}  // namespace tenon::detail
