#include <tenon/checker.h>

#include <iostream>

#include "cosine.h"

using namespace tenon;

int main() try {
  register_cosine();

  // The kernel is only ever compared with the reference, so first check that against a known
  // answer.
  const HostTensor a({2, 2}, DType::f64, {3, 4, 1, 0});
  const HostTensor b({2, 2}, DType::f64, {4, 3, 0, 2});
  expect_same("dst", Checker<Cosine>(Handle::naive()).run({a, b}).dst,
              HostTensor({2}, DType::f64, {0.96, 0}), Tolerance{});

  // Every kernel, on odd layouts, dirty memory and several thread counts.
  Checker<Cosine> checker(Handle::x86());
  checker.set_rng(0, uniform(0, 4)).set_rng(1, uniform(0, 4));
  for (const Shape& shape : {Shape{5, 7}, Shape{300, 1001}, Shape{0, 4}, Shape{3, 0}})
    checker.set_tolerance({.ulps = 2, .terms = shape[1]}).execs({shape, shape});
  for (const std::string& kernel : checker.reached()) std::cout << kernel << " passed\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
