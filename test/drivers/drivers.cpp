#include <cerrno>
#include <cstdlib>
#include <future>
#include <set>

#include "drivers/hostile.h"
#include "drivers/settings.h"
#include "drivers/spec.h"
#include "support/backends.h"
#include "support/graph.h"
#include "tenon/ops/attention.h"
#include "tenon/ops/matrix_mul.h"

// Each driver is one test for each operator and backend, named like GatherND.check/x86.
// TENON_SEED changes the random data, TENON_CASES the number of generated cases, TENON_CALLS
// that of hostile calls, and TENON_CASE picks the cases whose name has that text.

namespace tenon::test {
namespace {

constexpr uint64_t kCases = 60;
constexpr uint64_t kHostileCalls = 150;

/// FNV-1a. Seeding a case by its name lets it be run alone.
uint64_t seed_of(const std::string& name) {
  uint64_t hash = 0xcbf29ce484222325 + setting("TENON_SEED", 0);
  for (const char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

/// Whether the handle's processor has the instructions that this kernel of products needs.
bool multiplies_bf16(const Handle& handle, std::string_view kernel) {
  const TensorLayout square({64, 64}, DType::bf16);
  const auto op = handle.create_operator<MatrixMul>().pinned(kernel);
  return !op.explain({square, square}).kernel.empty();
}

/// Whether the handle's GPU has the instructions that this kernel of attention needs.
bool attends_in_bf16(const Handle& handle, std::string_view kernel) {
  const TensorLayout x({1, 1, 1, 8}, DType::bf16);
  return !handle.create_operator<Attention>().pinned(kernel).explain({x, x, x}).kernel.empty();
}

class Driver : public WithHandle {
 public:
  using Body = void (Driver::*)();

  Driver(std::shared_ptr<const AnySpec> spec, Backend backend, Body body)
      : spec_(std::move(spec)), backend_(backend), body_(body) {}

  void SetUp() override { open(backend_); }
  void TestBody() override { (this->*body_)(); }

  /// Every case in every dtype, on every accepting kernel and instruction set.
  void check() {
    check_all_cases(handle());
    if (only_ != nullptr) return;
    std::vector<Handle> handles = {handle()};
    if (backend_ == Backend::cuda && !unreached().empty()) {
      check_all_cases(handles.emplace_back(Handle::cuda({.allow_nondeterministic = true})));
    }
    // Some kernels are only for layouts that the contract brings, such as a broadcast index.
    for (const AnyCase& given : generated_cases(8 * kCases)) {
      if (unreached().empty()) break;
      for (const Handle& on : handles) check_case(given, one_dtype_of(given), on, {});
    }
    // Otherwise a fallback could pass for a kernel, and naive be compared with naive.
    EXPECT_THAT(unreached(), testing::IsEmpty()) << "no case reached these kernels";
  }

  /// Every case, in one of its dtypes, under all the conditions of the contract.
  void contract() {
    for (const AnyCase& given : all_cases()) check_case(given, one_dtype_of(given), handle(), {});
  }

  /// Every case captured into a graph, which is launched twice: the replay meets a used workspace.
  void graph() {
    const auto stream = make_stream();
    const Handle on_stream = handle().on_stream(stream.get());
    const auto launcher = [&](const Handle& /*same*/, const std::function<void()>& enqueue) {
      const auto launch = capture(stream.get(), enqueue);
      launch(stream.get());
      launch(stream.get());
    };
    for (const AnyCase& given : all_cases()) {
      check_case(given, one_dtype_of(given), on_stream, {.contract = false, .launcher = launcher});
    }
  }

  void answers() {
    ASSERT_FALSE(spec_->answers.empty());
    for (const AnyCase& given : spec_->answers) {
      attempt(given.name, [&](Generator& random) {
        const detail::HostTensors inputs = make(given, DType::f32, random);
        const detail::HostTensors got = detail::run(*given.subject, handle(), inputs);
        for (size_t field = 0; field < got.size(); ++field) {
          ASSERT_EQ(got[field].size(), given.outputs[field].size());
          for (size_t i = 0; i < got[field].size(); ++i) {
            expect_same(given.subject->schema().outputs[field].name, got[field][i],
                        given.outputs[field][i], tolerance_of(given));
          }
        }
        hold(given, handle(), {.seed = random.bits()}, inputs);
      });
    }
  }

  /// The same message on every backend, with the outputs as the contract says.
  void refuse() {
    ASSERT_FALSE(spec_->layout_errors.empty());
    for (const AnyCase& given : spec_->layout_errors) {
      attempt(given.name,
              [&](Generator& random) { expect_refused(given, make(given, DType::f32, random)); });
    }
    for (const AnyCase& given : spec_->index_errors) {
      attempt(given.name, [&](Generator& random) {
        const detail::HostTensors inputs = make(given, DType::f32, random);
        EXPECT_THAT([&] { hold(given, handle(), {.seed = random.bits()}, inputs); },
                    testing::ThrowsMessage<IndexError>(spec_->name + ": " + given.name));
        if (backend_ != Backend::cuda) return;
        const Handle relaxed = Handle::cuda({.allow_nondeterministic = true});
        EXPECT_THROW(hold(given, relaxed, {.contract = false}, inputs), IndexError);
      });
    }
  }

  /// Random calls, valid and invalid.
  void hostile() {
    std::map<Fate, int> fates;
    for (uint64_t i = 0; i < setting("TENON_CALLS", kHostileCalls) && !HasFailure(); ++i) {
      attempt("call " + std::to_string(i) + ".", [&](Generator& random) {
        const AnyCase given = spec_->generate(random);
        const std::vector<DType>& dtypes = dtypes_of(given);
        const auto values = make(given, dtypes[random.bits() % dtypes.size()], random);
        const auto call = i % 5 == 4 ? call_with_bad_memory : call_disturbed;
        ++fates[call(given, values, handle(), random)];
      });
    }
    RecordProperty("refused", fates[Fate::refused]);
    RecordProperty("planned", fates[Fate::planned]);
    RecordProperty("ran", fates[Fate::ran]);
    if (only_ == nullptr && !HasFailure()) {
      EXPECT_TRUE(fates[Fate::refused] > 0 && fates[Fate::ran] > 0);
    }
  }

  /// Threads that share a handle, and so its plans, each get the bits of a call made alone.
  void threads() {
    for (const AnyCase& given : generated_cases(8)) {
      attempt(given.name, [&](Generator& random) {
        const detail::HostTensors inputs = make(given, one_dtype_of(given), random);
        const auto call = [&] { return detail::run(*given.subject, handle(), inputs); };
        std::array<std::future<detail::HostTensors>, 3> results;
        for (auto& result : results) result = std::async(std::launch::async, call);
        for (auto& result : results) result.wait();
        const detail::HostTensors alone = call();
        for (auto& result : results) EXPECT_TRUE(result.get() == alone);
      });
    }
  }

  void laws() { check_laws(spec_->laws, 20); }
  void gradient() { check_laws(spec_->gradients, 3); }

 private:
  static detail::HostTensors make(const AnyCase& given, DType dtype, Generator& random) {
    return detail::map_items(given.inputs,
                             [&](const Input& input) { return input(dtype, random); });
  }

  void check_all_cases(const Handle& on) {
    for (const AnyCase& given : all_cases()) {
      for (const DType dtype : dtypes_of(given)) check_case(given, dtype, on, {.contract = false});
    }
  }

  std::vector<std::string> unreached() const {
    std::vector<std::string> labels;
    for (const Handle& each : detail::on_each_isa(handle())) {
      for (const std::string_view kernel : spec_->cases.at(0).subject->op.on(each).kernels()) {
        const std::string label = detail::kernel_label({each, kernel});
        // On a GPU, which plans a vendor offers is its own affair. See vendors_test.cpp.
        if ((kernel.starts_with("cuda.cublaslt") || kernel.starts_with("cuda.cudnn")) &&
            !is_emulated())
          continue;
        // These need an option, and a tolerance. See x86/winograd_test.cpp.
        if (kernel.starts_with("x86.winograd")) continue;
        if (kernel.starts_with("x86.pairs") && !multiplies_bf16(each, kernel)) continue;
        if (kernel == "cuda.flash" && !attends_in_bf16(each, kernel)) continue;
        if (!reached_.contains(label)) labels.push_back(label);
      }
    }
    return labels;
  }

  std::vector<AnyCase> all_cases() const {
    std::vector<AnyCase> cases = spec_->cases;
    // Large cases are there to cross size thresholds, of which the reference has none.
    if (backend_ == Backend::naive)
      std::erase_if(cases, [](const AnyCase& given) { return !given.dtypes.empty(); });
    const std::vector<AnyCase> generated = generated_cases(setting("TENON_CASES", kCases));
    cases.insert(cases.end(), generated.begin(), generated.end());
    return cases;
  }

  std::vector<AnyCase> generated_cases(uint64_t count) const {
    std::vector<AnyCase> cases;
    for (uint64_t i = 0; i < count; ++i) {
      const std::string name = "generated " + std::to_string(i) + ".";
      Generator random(seed_of(name));
      cases.push_back(spec_->generate(random));
      cases.back().name = name;
      const std::vector<DType> dtypes = dtypes_of(cases.back());
      cases.back().dtypes = {dtypes[i % dtypes.size()]};
    }
    return cases;
  }

  const std::vector<DType>& dtypes_of(const AnyCase& given) const {
    return given.dtypes.empty() ? spec_->dtypes : given.dtypes;
  }

  DType one_dtype_of(const AnyCase& given) const {
    return dtypes_of(given)[seed_of(given.name) % dtypes_of(given).size()];
  }

  const std::optional<Tolerance>& tolerance_of(const AnyCase& given) const {
    return given.tolerance ? given.tolerance : spec_->tolerance;
  }

  void hold(const AnyCase& given, const Handle& on, detail::CheckSettings settings,
            const detail::HostTensors& inputs) {
    settings.tolerance = tolerance_of(given);
    settings.images = spec_->images;
    detail::check(*given.subject, *given.subject, on, settings, inputs, reached_);
  }

  void check_case(const AnyCase& given, DType dtype, const Handle& on,
                  detail::CheckSettings settings) {
    attempt(given.name + " in " + to_string(dtype), [&](Generator& random) {
      settings.seed = random.bits();
      const detail::HostTensors inputs = make(given, dtype, random);
      hold(given, on, settings, inputs);
      if (backend_ == Backend::x86) expect_workspace_to_serve_fewer_threads(given, inputs);
    });
  }

  void expect_workspace_to_serve_fewer_threads(const AnyCase& given,
                                               const detail::HostTensors& inputs) const {
    const auto in = detail::map_items(inputs, [](const HostTensor& x) { return x.layout(); });
    const auto out = given.subject->deduce(Handle::naive(), in, /*in_f64=*/false);
    const bool plans_each_count =
        std::ranges::count(given.subject->op.on(handle()).kernels(), "x86.onednn") > 0;
    size_t for_fewer = 0;
    for (const int threads : {1, 2, 3, 4, 7, 16, plans_each_count ? 17 : 200}) {
      const size_t bytes = given.subject->workspace({Handle::x86({.threads = threads})}, in, out);
      EXPECT_GE(bytes, std::exchange(for_fewer, bytes)) << "on " << threads << " threads";
    }
  }

  void check_laws(const std::vector<Law>& all, int rounds) {
    for (const Law& law : all) {
      attempt(law.name, [&](Generator& random) {
        for (int i = 0; i < rounds; ++i) law.check(handle(), random);
      });
    }
  }

  void expect_refused(const AnyCase& given, const detail::HostTensors& values) const {
    const auto refused = testing::ThrowsMessage<LayoutError>(spec_->name + ": " + given.name);
    const auto inputs =
        detail::map_items(values, [&](const HostTensor& x) { return DeviceTensor(handle(), x); });
    const auto layouts =
        detail::map_items(inputs, [](const DeviceTensor& x) { return x.layout(); });
    EXPECT_THAT([&] { given.subject->deduce(handle(), layouts, /*in_f64=*/false); }, refused);

    const HostTensor canary = iota({64});
    const DeviceTensor output(handle(), canary);
    const auto in =
        detail::map_items(inputs, [](const DeviceTensor& x) { return ConstTensorND(x.tensor()); });
    const detail::OwnedFields<TensorND> out(given.subject->schema().outputs.size(),
                                            {output.tensor()});
    EXPECT_THAT([&] { given.subject->exec({handle()}, in, out, {}); }, refused);
    EXPECT_EQ(output.read(), canary);
  }

  /// Runs one case. A failure comes with the command that repeats it.
  void attempt(const std::string& name, const std::function<void(Generator&)>& body) const {
    if (only_ != nullptr && name.find(only_) == std::string::npos) return;
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    SCOPED_TRACE(testing::Message()
                 << "TENON_SEED=" << setting("TENON_SEED", 0)
                 << " TENON_CASES=" << setting("TENON_CASES", kCases)
                 << " TENON_CALLS=" << setting("TENON_CALLS", kHostileCalls) << " TENON_CASE='"
                 << name << "' " << program_invocation_name
                 << " --gtest_filter=" << test.test_suite_name() << "." << test.name());
    Generator random(seed_of(name));
    try {
      body(random);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }

  std::shared_ptr<const AnySpec> spec_;
  Backend backend_;
  Body body_;
  const char* only_ = std::getenv("TENON_CASE");
  std::set<std::string> reached_;
};

}  // namespace

std::map<std::string, std::shared_ptr<const AnySpec>>& all_specs() {
  static std::map<std::string, std::shared_ptr<const AnySpec>> specs;
  return specs;
}

bool register_drivers(const AnySpec& spec) {
  const auto shared = all_specs()[spec.name] = std::make_shared<const AnySpec>(spec);
  for (const Backend backend : {Backend::naive, Backend::x86, Backend::cuda}) {
    const auto add = [&](const std::string& driver, Driver::Body body) {
      testing::RegisterTest(spec.name.c_str(), (driver + "/" + to_string(backend)).c_str(), nullptr,
                            nullptr, __FILE__, __LINE__,
                            [=] { return new Driver(shared, backend, body); });
    };
    add("check", &Driver::check);
    add("contract", &Driver::contract);
    add("answers", &Driver::answers);
    add("hostile", &Driver::hostile);
    if (backend != Backend::naive) add("threads", &Driver::threads);
    if (spec.refuses) add("refuse", &Driver::refuse);
    if (!spec.laws.empty()) add("laws", &Driver::laws);
    if (!spec.gradients.empty()) add("gradient", &Driver::gradient);
    if (backend == Backend::cuda) add("graph", &Driver::graph);
  }
  return true;
}

}  // namespace tenon::test
