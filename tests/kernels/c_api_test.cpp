// The properties of the generated C API, called from inside this process.
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

#include "compiler/codegen/faces/manifest.h"
#include "runtime/include/convc/convc.h"
#include "tests/kernels/support.h"

namespace convc {
namespace {

convc_tensor tensor_of(const Array& array) {
  convc_shape shape = {{1, 1, 1, 1}};
  std::copy(array.sizes.rbegin(), array.sizes.rend(), std::rbegin(shape.sizes));
  return convc_dense_tensor(array.bytes.data(), static_cast<convc_dtype>(array.dtype), shape);
}

void on_new_threads(void* /*pool*/, int count, convc_task task, void* argument) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = count - 1; i >= 0; --i) threads.emplace_back(task, argument, i);
  for (std::thread& thread : threads) thread.join();
}

// Everything that one call needs, valid until a test changes it.
struct Call {
  Call(const LoadedLibrary& library, const Problem& problem, const Operands& operands,
       int threads = 1)
      : kernel(reinterpret_cast<const convc_kernel* (*)()>(
            library.symbol(problem.name + "_kernel"))()),
        result(Array::zeros(problem.dtype, as_vector(problem.output_sizes()))),
        weights(tensor_of(operands.constants.weights)),
        bias(tensor_of(operands.constants.bias.value())),
        input(tensor_of(operands.input)),
        output(tensor_of(result)),
        packed(kernel->packed_size()),
        workspace(kernel->workspace_size(&input.shape, threads)),
        context{workspace.data(), workspace.size(), threads, on_new_threads, nullptr} {
    REQUIRE(pack() == CONVC_OK);
  }
  convc_status pack() { return kernel->pack(&weights, &bias, packed.data(), packed.size()); }
  convc_status run() { return kernel->run(&context, &input, packed.data(), nullptr, &output); }

  const convc_kernel* kernel;
  Array result;
  convc_tensor weights, bias, input, output;
  std::vector<char> packed, workspace;
  convc_context context;
};

Operands ordinary_operands(const Problem& problem) {
  Random random(1);
  return random_operands(problem, data_kinds(problem.dtype)[0], random);
}

TEST_CASE("each bad argument gets its status and a message that names the cause") {
  const std::string layer =
      R"("input": [1, 6, 5, 4], "out_channels": 8, "dtype": "f16", "kernel": )";
  const Library planned =
      library_of(find_target("host"), {problem_from(layer + "3"), problem_from(layer + "2")});
  const LoadedLibrary library(planned);
  const Problem& problem = planned.kernels[0].kernel.problem;
  const Operands operands = ordinary_operands(problem);
  const auto last_error = reinterpret_cast<const char* (*)()>(library.symbol("convc_last_error"));
  const auto refused = [&](convc_status status, convc_status expected,
                           std::vector<std::string> parts) {
    parts.push_back(problem.name);
    check_mentions(last_error(), parts);
    CHECK(status == expected);
  };
  Call call(library, problem, operands);
  const convc_kernel& k = *call.kernel;
  char* packed = call.packed.data();
  const auto changed = [&](auto& field, auto value, convc_status (Call::*action)() = &Call::run) {
    const auto saved = std::exchange(field, value);
    const convc_status status = (call.*action)();
    field = saved;
    return status;
  };

  refused(changed(call.weights.dtype, CONVC_F32, &Call::pack), CONVC_ERROR_TYPE,
          {"weights", "f32", "f16"});
  refused(changed(call.weights.shape.sizes[0], 9, &Call::pack), CONVC_ERROR_SHAPE,
          {"[9, 3, 3, 4]", "[8, 3, 3, 4]"});
  refused(changed(call.bias.shape.sizes[3], 7, &Call::pack), CONVC_ERROR_SHAPE,
          {"bias", "7]", "8]"});
  refused(k.pack(&call.weights, nullptr, packed, call.packed.size()), CONVC_ERROR_NULL_POINTER,
          {"bias"});
  refused(k.pack(&call.weights, &call.bias, nullptr, call.packed.size()), CONVC_ERROR_NULL_POINTER,
          {"packed"});
  refused(k.pack(&call.weights, &call.bias, packed, call.packed.size() - 1),
          CONVC_ERROR_BUFFER_TOO_SMALL, {std::to_string(call.packed.size())});

  refused(changed(call.input.dtype, CONVC_U8), CONVC_ERROR_TYPE, {"input", "u8", "f16"});
  refused(changed(call.output.dtype, CONVC_F32), CONVC_ERROR_TYPE, {"output", "f32", "f16"});
  refused(changed(call.input.shape.sizes[1], 7), CONVC_ERROR_SHAPE,
          {"[1, 7, 5, 4]", "[1, 6, 5, 4]"});
  refused(changed(call.output.shape.sizes[2], 2), CONVC_ERROR_SHAPE,
          {"[1, 4, 2, 8]", "[1, 4, 3, 8]"});
  refused(changed(call.input.strides[3], 2), CONVC_ERROR_STRIDE, {"input", "stride"});
  refused(changed(call.output.strides[2], 4), CONVC_ERROR_STRIDE, {"output", "overlap"});
  refused(changed(call.input.data, static_cast<char*>(call.input.data) + 1), CONVC_ERROR_ALIGNMENT,
          {"input"});
  refused(changed(call.input.data, nullptr), CONVC_ERROR_NULL_POINTER, {"input"});
  refused(changed(call.context.workspace, nullptr), CONVC_ERROR_NULL_POINTER, {"workspace"});
  refused(k.run(nullptr, &call.input, packed, nullptr, &call.output), CONVC_ERROR_NULL_POINTER,
          {"context"});
  refused(k.run(&call.context, nullptr, packed, nullptr, &call.output), CONVC_ERROR_NULL_POINTER,
          {"input"});
  refused(k.run(&call.context, &call.input, nullptr, nullptr, &call.output),
          CONVC_ERROR_NULL_POINTER, {"packed"});
  refused(k.run(&call.context, &call.input, packed, nullptr, nullptr), CONVC_ERROR_NULL_POINTER,
          {"output"});
  refused(changed(call.context.workspace_size, call.workspace.size() - 1),
          CONVC_ERROR_BUFFER_TOO_SMALL, {"workspace", std::to_string(call.workspace.size())});
  refused(changed(call.context.threads, 2), CONVC_ERROR_BUFFER_TOO_SMALL, {"2 threads"});

  const Problem& other = planned.kernels[1].kernel.problem;
  refused(changed(call.packed, Call(library, other, ordinary_operands(other)).packed),
          CONVC_ERROR_PACKED_WEIGHTS, {"another kernel"});
  refused(changed(call.packed[0], '?'), CONVC_ERROR_PACKED_WEIGHTS, {"does not hold"});
  refused(k.check_packed(call.packed.data(), call.packed.size() - 1), CONVC_ERROR_BUFFER_TOO_SMALL,
          {});

  CHECK(call.result.bytes == std::vector<std::byte>(call.result.bytes.size()));
  CHECK(call.run() == CONVC_OK);
}

TEST_CASE("damaged packed weights are refused, and those without a checksum still open") {
  const Library planned =
      library_of(find_target("host"),
                 {problem_from(R"("input": [1, 4, 4, 3], "out_channels": 5, "kernel": 1)")});
  const LoadedLibrary library(planned);
  const Operands operands = ordinary_operands(planned.kernels[0].kernel.problem);
  Call call(library, planned.kernels[0].kernel.problem, operands);
  std::vector<char>& packed = call.packed;
  const auto opens = [&] {
    return call.kernel->check_packed(packed.data(), packed.size()) == CONVC_OK;
  };
  REQUIRE(opens());
  int accepted = 0;
  for (std::size_t bit = 0; bit < 8 * packed.size(); ++bit) {
    const char intact = packed[bit / 8];
    packed[bit / 8] = static_cast<char>(intact ^ (1 << bit % 8));
    accepted += opens() ? 1 : 0;
    packed[bit / 8] = intact;
  }
  CHECK(accepted == 0);
  std::fill_n(&packed[32], 8, 0);
  CHECK(opens());
}

TEST_CASE("a refused shape shows the kernel's run-time sizes, and their limit") {
  const Problem layer = problem_from(R"("input": [1, 1, "?", 1], "out_channels": 1, "kernel": 1)");
  const Library planned = library_of(find_target("host"), {with_dtype(layer, DType::U8)});
  const LoadedLibrary library(planned);
  const auto last_error = reinterpret_cast<const char* (*)()>(library.symbol("convc_last_error"));
  const Operands operands = ordinary_operands(planned.kernels[0].kernel.problem);
  Call call(library, planned.kernels[0].kernel.problem, operands);
  call.input.shape = convc_make_shape(1, 1, 9, 2);
  CHECK(call.run() == CONVC_ERROR_SHAPE);
  check_mentions(last_error(), {"[1, 1, 9, 2]", "[1, 1, ?, 1]"});
  call.input.shape = call.output.shape = convc_make_shape(1, 1, 2147483600, 1);
  CHECK(call.run() == CONVC_ERROR_SHAPE);
  check_mentions(last_error(), {"2^31 - 2^24"});
}

TEST_CASE("pixels or rows may lie as far apart as the limit on a tensor's span allows") {
  constexpr std::int64_t kFar = 306000000, kPixel = 32, kRow = 8 * kPixel;
  constexpr std::size_t kBytes = 8 * kFar * sizeof(float);
  const std::string layer =
      R"("input": [1, 8, 8, 32], "out_channels": 32, "kernel": 3, "pads": 1, )";
  for_each_target(Which::Native, [&](const Target& target, int) {
    const Library planned =
        library_of(target, {problem_from(layer + R"("algorithm": "direct")"),
                            problem_from(layer + R"("algorithm": "winograd")")});
    const LoadedLibrary library(planned);
    for (const PlannedKernel& each : planned.kernels) {
      const Operands operands = ordinary_operands(each.kernel.problem);
      Call dense(library, each.kernel.problem, operands);
      REQUIRE(dense.run() == CONVC_OK);
      for (const auto& [down, across] :
           {std::pair{kPixel, kFar}, {kFar, kPixel}, {kPixel, -kFar}}) {
        void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        REQUIRE(memory != MAP_FAILED);
        Call far(library, each.kernel.problem, operands);
        float* input = static_cast<float*>(memory) + (across < 0 ? 7 * kFar : 0);
        float* output = input + kRow;
        const auto at = [down = down, across = across](int pixel) {
          return pixel / 8 * down + pixel % 8 * across;
        };
        for (int pixel = 0; pixel < 64; ++pixel)
          std::memcpy(input + at(pixel), &operands.input.bytes[pixel * kPixel * 4], kPixel * 4);
        far.input = {input, CONVC_F32, far.input.shape, {0, down, across, 1}};
        far.output = {output, CONVC_F32, far.output.shape, {0, down, across, 1}};
        REQUIRE(far.run() == CONVC_OK);
        double largest = 0;
        for (int i = 0; i < 64 * kPixel; ++i)
          largest = std::max(largest, std::abs(output[at(i / 32) + i % 32] - dense.result.get(i)));
        CHECK(largest < 1e-4);
        munmap(memory, kBytes);
      }
    }
  });
}

TEST_CASE("results depend on neither threads, other calls nor other batch items", "[threads]") {
  const std::string layer = R"("input": [3, 13, 11, 24], "out_channels": 40, )";
  const std::vector<Problem> problems = {
      problem_from(layer + R"("kernel": 3, "pads": 1, "algorithm": "winograd")"),
      problem_from(layer + R"("kernel": 3, "pads": 1, "algorithm": "direct", "dtype": "f16")"),
      problem_from(layer + R"("kernel": 4, "strides": 2, "op": "conv_transpose")")};
  for_each_target(Which::Native, [&](const Target& target, int) {
    const Library planned = library_of(target, problems);
    const LoadedLibrary library(planned);
    for (const PlannedKernel& each : planned.kernels) {
      const Problem& problem = each.kernel.problem;
      INFO(to_json_text(problem));
      Operands operands = ordinary_operands(problem);
      Call alone(library, problem, operands);
      REQUIRE(alone.run() == CONVC_OK);

      std::vector<Call> calls;
      for (const int threads : {1, 2, 3, 7})
        calls.emplace_back(library, problem, operands, threads);
      const convc_task repeat = [](void* all, int index) {
        for (int i = 0; i < 20; ++i) static_cast<Call*>(all)[index].run();
      };
      on_new_threads(nullptr, static_cast<int>(calls.size()), repeat, calls.data());
      for (const Call& call : calls) CHECK((call.result.bytes == alone.result.bytes));

      const std::int64_t item = operands.input.count() / 3;
      for (std::int64_t i = 0; i < item; ++i)
        operands.input.set(item + i, i % 2 == 0 ? NAN : INFINITY);
      REQUIRE(alone.run() == CONVC_OK);
      const std::vector<std::byte>& before = calls[0].result.bytes;
      const std::ptrdiff_t third = before.size() / 3;
      CHECK(std::equal(before.begin(), before.begin() + third, alone.result.bytes.begin()));
      CHECK(std::equal(before.rbegin(), before.rbegin() + third, alone.result.bytes.rbegin()));
    }
  });
}

TEST_CASE("stored weights fit a kernel that is rebuilt from its manifest") {
  const Target& target = find_target("host");
  const Library usual = library_of(
      target, {problem_from(R"("input": [1, 9, 9, 16], "out_channels": 48, "kernel": 3)")});
  const Problem& problem = usual.kernels[0].kernel.problem;
  Library chosen = usual;
  Plan& plan = chosen.kernels[0].plans[0];
  plan = rank_plans(problem, plan.schedule).back().plan;
  const TemporaryFolder folder;
  write_library(chosen, folder.path());
  Library rebuilt = usual;
  rebuilt.kernels[0].plans =
      plans_from_manifest(folder.path() / "tested.manifest.json", problem, target);

  const Operands operands = ordinary_operands(problem);
  const std::vector<char> stored = Call(LoadedLibrary(chosen), problem, operands).packed;
  const auto output_of = [&](const Library& library, convc_status expected) {
    const LoadedLibrary loaded(library);
    Call call(loaded, problem, operands);
    call.packed = stored;
    CHECK(call.run() == expected);
    return call.result;
  };
  output_of(usual, CONVC_ERROR_PACKED_WEIGHTS);
  Comparison comparison;
  comparison.add(problem, operands, output_of(rebuilt, CONVC_OK), true);
  CHECK(comparison.fault(error_bound(problem, plan.format)) == "");
}

TEST_CASE("a batch with more than 2^31 outputs is right at both ends", "[large]") {
  const Problem layer = with_dtype(
      problem_from(
          R"("input": [3, 1024, 1024, 2], "out_channels": 704, "kernel": [1, 2], "pads": "same")"),
      DType::U8);
  const Library planned = library_of(find_target("host"), {layer});
  const LoadedLibrary library(planned);
  const Operands operands = ordinary_operands(layer);
  Call call(library, planned.kernels[0].kernel.problem, operands, 2);
  REQUIRE(call.result.count() > std::int64_t{1} << 31);
  REQUIRE(call.run() == CONVC_OK);
  const Reference reference(layer, operands);
  int wrong = 0;
  for (const auto& [item, y] : {std::pair{0, 0}, {1, 1023}, {2, 0}, {2, 1023}}) {
    for (int x = 0; x < 1024; ++x) {
      const Reference::Pixel pixel = reference.pixel(item, y, x);
      for (int o = 0; o < layer.out_channels; ++o) {
        wrong += call.result.get(pixel.index(o)) == reference.value(pixel, o) ? 0 : 1;
      }
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace convc
