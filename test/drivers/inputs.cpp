#include <algorithm>
#include <cmath>

#include "drivers/floats.h"

namespace tenon::test {

Input data(const Shape& shape, const Rng& rng) {
  return Input([=](DType dtype, Generator& random) { return rng.make(shape, dtype, random); });
}

Input indices(const Shape& shape, int64_t lowest, int64_t highest) {
  return Input([=](DType /*of the data*/, Generator& random) {
    const DType dtype = random.chance(0.5) ? DType::i32 : DType::i64;
    return uniform_int(lowest, highest).make(shape, dtype, random);
  });
}

Input exact_terms(const Shape& shape, Reduction reduction) {
  return Input([=](DType dtype, Generator& random) {
    if (dtype == DType::boolean) return sparse(0.5).make(shape, dtype, random);
    HostTensor terms(shape, dtype);
    const double rarely = std::min(0.3, 8.0 / static_cast<double>(terms.numel() + 1));
    for (int64_t i = 0; i < terms.numel(); ++i) {
      if (!is_float(dtype)) {
        terms.set_bits(i, random.bits() | (reduction == Reduction::mul ? 1 : 0));
        continue;
      }
      const int64_t size = reduction != Reduction::mul ? random.between(0, 4)
                           : random.chance(rarely)     ? 2
                                                       : 1;
      terms.set(i, static_cast<double>(size) * (random.chance(0.5) ? 1 : -1));
    }
    return terms;
  });
}

Input tied(const Shape& shape, int64_t distinct) {
  return Input([=](DType dtype, Generator& random) {
    const uint64_t sign = uint64_t{1} << (8 * size_of(dtype) - 1);
    const HostTensor infinite({2}, dtype, {kInf, -kInf});
    std::vector<uint64_t> pool;
    for (const uint64_t bits : {uint64_t{0}, sign, sign - 1, ~uint64_t{0}, uint64_t{1},
                                infinite.bits(0), infinite.bits(1)}) {
      if (random.chance(0.6)) pool.push_back(bits);
    }
    for (int64_t i = 0; i < distinct; ++i) pool.push_back(random.bits());
    HostTensor values(shape, dtype);
    for (int64_t i = 0; i < values.numel(); ++i)
      values.set_bits(i, pool[random.bits() % pool.size()]);
    return values;
  });
}

Input indptr(int64_t rows, int64_t first, int64_t last) {
  return Input([=](DType dtype, Generator& random) {
    std::vector<double> starts = {static_cast<double>(first)};
    for (int64_t row = 1; row <= rows; ++row) {
      starts.push_back(static_cast<double>(row == rows ? last : random.between(first, last)));
    }
    std::sort(starts.begin(), starts.end());
    if (!is_index(dtype)) dtype = random.chance(0.5) ? DType::i32 : DType::i64;
    return HostTensor({rows + 1}, dtype, starts);
  });
}

double dot(const HostTensor& a, const HostTensor& b) {
  expect_that(a.numel() == b.numel(), "the factors have one size");
  double sum = 0;
  for (int64_t i = 0; i < a.numel(); ++i) sum += a.get(i) * b.get(i);
  return sum;
}

void expect_that(bool holds, const std::string& what) {
  if (!holds) throw CheckFailure("it is not so that " + what);
}

int random_axis(Generator& random, const Shape& shape) {
  return static_cast<int>(random.between(-shape.size(), shape.size() - 1));
}

Shape random_shape(Generator& random, int min_rank, int max_rank) {
  const auto rank = static_cast<int>(random.between(min_rank, max_rank));
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(random.chance(0.02) ? 0 : random.between(1, rank > 4 ? 3 : 6));
  }
  if (rank > 0 && random.chance(0.6)) {
    shape[static_cast<int>(random.between(0, rank - 1))] = random.between(7, 80);
  }
  return shape;
}

Tolerance rounded_once(double ulps, int64_t terms) {
  return {.ulps = 0.5, .terms = std::llround(4 * ulps * ulps) * std::max<int64_t>(terms, 1)};
}

Rng quarters(double lowest, double highest) {
  return {[=](HostTensor& tensor, Generator& random) {
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      const int64_t count = random.between(std::llround(4 * lowest), std::llround(4 * highest));
      tensor.set(i, static_cast<double>(count) / 4);
    }
  }};
}

Input numbers(const Shape& shape, double lowest, double highest) {
  return Input([=](DType dtype, Generator& random) {
    return (is_float(dtype) ? uniform(lowest, highest) : any_bits()).make(shape, dtype, random);
  });
}

Input widened(const Input& input) {
  return Input([=](DType dtype, Generator& random) {
    return input(dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype, random);
  });
}

Input in_dtype(DType dtype, const Input& input) {
  return Input([=](DType /*under test*/, Generator& random) { return input(dtype, random); });
}

Input sprinkled(const Input& input, const std::vector<double>& values) {
  return Input([=](DType dtype, Generator& random) {
    HostTensor tensor = input(dtype, random);
    for (const double value : values) tensor.set(random.between(0, tensor.numel() - 1), value);
    return tensor;
  });
}

Input specials(const Shape& shape, int64_t run) {
  return Input([=](DType dtype, Generator& /*none is drawn*/) {
    HostTensor pool({kSpecials}, dtype,
                    {kInf, -kInf, 0, 0, 0, 0, kNaN, 0, -0.0, 1, -0.25, 3, 200, -200, 1e10});
    const uint64_t sign = uint64_t{1} << (8 * size_of(dtype) - 1);
    pool.set_bits(2, pool.bits(0) - 1);
    pool.set_bits(3, (pool.bits(0) - 1) | sign);
    pool.set_bits(4, 1);
    pool.set_bits(5, sign | 1);
    if (!is_float(dtype)) pool.set_bits(6, ~uint64_t{0});
    HostTensor tensor(shape, dtype);
    for (int64_t i = 0; i < tensor.numel(); ++i) tensor.set_bits(i, pool.bits(i / run % kSpecials));
    return tensor;
  });
}

HostTensor filled(const Shape& shape, double value, DType dtype) {
  return {shape, dtype, std::vector<double>(count_of(shape), value)};
}

HostTensor wave(const Shape& shape, int64_t phase) {
  HostTensor tensor(shape, DType::f32);
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    tensor.set(i, static_cast<double>((7 * i + phase) % 11 - 3) / 4);
  }
  return tensor;
}

void check_gradient_by(HostTensor& x, const std::function<HostTensor()>& forward,
                       const std::function<HostTensor(const HostTensor&)>& backward,
                       Generator& random) {
  const HostTensor original = x;
  const auto forward_at = [&](const HostTensor& moved) {
    x = moved;
    HostTensor result = forward();
    x = original;
    return result;
  };
  check_gradient(original, forward_at, backward, random);
}

void expect_refusal(const std::string& message, const std::function<void()>& call) {
  try {
    call();
  } catch (const LayoutError& error) {
    return expect_that(error.what() == message, "'" + message + "' is '" + error.what() + "'");
  }
  throw CheckFailure("it did not refuse with '" + message + "'");
}

}  // namespace tenon::test
