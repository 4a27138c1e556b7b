#pragma once

#include "drivers/spec.h"

// What the specs of gathers and scatters share.

namespace tenon::test {

/// The shapes of a call of the gather Form, or of its scatter.
template <class Form>
struct Lookup {
  Form form;
  Shape table, index;
  double hot = 0;  ///< The share of the tuples that go to one of three places.

  std::string name() const {
    return to_string(form) + " of " + to_string(table) + " at " + to_string(index) +
           (hot > 0 ? ", skewed by " + std::to_string(hot) : "");
  }

  /// The extents that the coordinates of a tuple are held against.
  Shape extents() const {
    if constexpr (std::is_same_v<Form, GatherND>) {
      return Shape(table.from(form.batch_dims).first(index.back()));
    } else {
      return {table[(form.axis + table.size()) % table.size()]};
    }
  }

  Shape gathered() const {
    const auto op = Handle::naive().create_operator(form);
    return op.deduce_layout({{table, DType::u8}, {index, DType::i32}}).dst.shape();
  }

  /// Over all that `bounds` allows.
  Input indices() const {
    return Input([*this](DType /*of the data*/, Generator& random) {
      const Shape limits = extents();
      HostTensor values(index, random.chance(0.5) ? DType::i32 : DType::i64);
      int64_t place = -1;
      for (int64_t i = 0; i < values.numel(); ++i) {
        const int64_t n = limits[static_cast<int>(i % limits.size())];
        if (i % limits.size() == 0) place = random.chance(hot) ? random.between(0, 2) : -1;
        values.set_bits(i, place >= 0                    ? place * (n - 1) / 2
                           : form.bounds == Bounds::skip ? random.between(-1, n)
                           : form.bounds == Bounds::wrap ? random.between(-n, n - 1)
                                                         : random.between(0, n - 1));
      }
      return values;
    });
  }
};

template <class Form>
Lookup<Form> random_lookup(Generator& random) {
  const Shape table = random_shape(random, std::is_same_v<Form, GatherND> ? 0 : 1, 5);
  const bool has_no_index = TensorLayout(table, DType::u8).empty();
  const auto bounds = has_no_index ? Bounds::skip : static_cast<Bounds>(random.between(0, 2));
  const auto with_any_axes = [&](Shape shape) {
    for (int64_t axes = random.between(0, 2); axes > 0; --axes)
      shape.push_back(random.between(1, 9));
    return shape;
  };
  if constexpr (std::is_same_v<Form, GatherND>) {
    const auto batch = static_cast<int>(random.between(0, std::min(table.size(), 2)));
    Shape index = with_any_axes(Shape(table.first(batch)));
    index.push_back(random.between(0, table.size() - batch));
    return {{batch, bounds}, table, index};
  } else if constexpr (std::is_same_v<Form, Gather>) {
    return {{random_axis(random, table), bounds}, table, with_any_axes({})};
  } else {
    const int axis = random_axis(random, table);
    Shape index = table;
    for (int64_t& extent : index) extent -= extent > 1 && random.chance(0.3) ? 1 : 0;
    return {{axis, bounds},
            table,
            index.with((axis + table.size()) % table.size(), random.between(0, 40))};
  }
}

}  // namespace tenon::test
