#pragma once

#include <unistd.h>

#include "messages.h"

namespace tenon::python {

/// Releases the GIL for a scope.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { acquire(); }

  /// Returns `f()`, which runs with the GIL.
  template <class F>
  auto with_gil(const F& f) const {
    acquire();
    struct Release {
      ~Release() { PyEval_SaveThread(); }
    };
    const Release release;
    return f();
  }

 private:
  /// At shutdown, Python ends a daemon thread that asks for the GIL by unwinding its stack, which
  /// would abort in a destructor or release objects without the GIL. Such a thread waits here.
  void acquire() const {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace tenon::python
