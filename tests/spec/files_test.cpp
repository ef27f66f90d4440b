// Arrays, files and child processes.
#include "core/support/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "core/support/process.h"
#include "tests/test.h"

namespace convc {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                const std::string& fortran = "False", char version = 1) {
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", descr, fortran, shape);
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

Array read_bytes(const std::string& contents) {
  const TemporaryFolder folder;
  replace_file(folder.path() / "x.npy", contents);
  return read_npy(folder.path() / "x.npy");
}

std::string label(int index) {
  return fmt::format("job {}", index);
}

TEST_CASE("arrays round, saturate, transpose and check their bounds") {
  CHECK(values_of(array_of(DType::S8, {4}, {0.5, 1.5, -300, 300})) ==
        std::vector<double>{0, 2, -128, 127});
  const Array array = array_of(DType::F16, {1, 2, 3}, {0, 1, 2, 3, 4, 5});
  CHECK(array.transposed({2, 0, 1}).sizes == std::vector<std::int64_t>{3, 1, 2});
  CHECK(values_of(array.transposed({2, 0, 1})) == std::vector<double>{0, 3, 1, 4, 2, 5});
  CHECK_THROWS_AS(array.get(6), std::out_of_range);
  CHECK_THROWS_AS(array.get(-1), std::out_of_range);
}

TEST_CASE("a .npy file is read back as written") {
  const TemporaryFolder folder;
  for (const DType dtype : {DType::F32, DType::F16, DType::U8, DType::S8, DType::S32}) {
    for (const std::vector<std::int64_t>& sizes :
         {std::vector<std::int64_t>{}, {0}, {3}, {2, 1, 3}}) {
      const Array array = array_of(dtype, sizes, {1, 2, 100});
      write_npy(folder.path() / "a.npy", array);
      const Array back = read_npy(folder.path() / "a.npy");
      CHECK((back.dtype == dtype && back.sizes == sizes && back.bytes == array.bytes));
      CHECK((fs::file_size(folder.path() / "a.npy") - array.bytes.size()) % 64 == 0);
    }
  }
}

TEST_CASE("every way that NumPy saves an array is read") {
  const std::vector<double> expected = {1, 2, 3, 4, 5, 6};
  for (const char version : {1, 2, 3}) {
    CHECK(values_of(read_bytes(npy("'|u1'", "(2, 3)", "\1\2\3\4\5\6", "False", version))) ==
          expected);
  }
  const Array fortran = read_bytes(npy("'|i1'", "(2L, 3L)", "\1\4\2\5\3\6", "True"));
  CHECK(fortran.sizes == std::vector<std::int64_t>{2, 3});
  CHECK(values_of(fortran) == expected);
  CHECK(read_bytes(npy("'>f4'", "(1,)", "\x3f\xc0\0\0"s)).get(0) == 1.5);
  CHECK(read_bytes(npy("'<i2'", "(1,)", "\xfe\xff")).get(0) == -2);
  CHECK(read_bytes(npy("'>u2'", "(1,)", "\xff\xfe")).get(0) == 65534);
}

TEST_CASE("a truncated or wrong .npy file is refused with its cause") {
  const std::string good = npy("'<f4'", "(2,)", "12345678");
  for (std::size_t size = 1; size < good.size(); ++size) {
    check_mentions(error_from([&] { read_bytes(good.substr(0, size)); }), {"x.npy", "truncated"});
  }
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {"1,2,3\n4,5,6\n", "not a .npy file"},
      {"PK\3\4", ".npz"},
      {good + "9", "too long"},
      {npy("'<c8'", "(1,)", "12345678"), "complex64"},
      {npy("'|O'", "(1,)", ""), "\"O\""},
      {npy("[('a', '<f4')]", "(1,)", "1234"), "structured"},
      {npy("'<f4'", "(-1,)", ""), "malformed"},
      {npy("'<f4'", "(4294967296, 4294967296)", ""), "too large"},
      {npy("'<f4'", "(1,)", "1234", "False", 4), "version 4"}};
  for (const auto& entry : cases) {
    check_mentions(error_from([&] { read_bytes(entry.first); }), {"x.npy", entry.second});
  }
}

TEST_CASE("replacing a file keeps links and leaves nothing else behind") {
  const TemporaryFolder folder;
  replace_file(folder.path() / "real", "old");
  fs::create_symlink("real", folder.path() / "link");
  replace_file(folder.path() / "link", "new");
  CHECK(read_file(folder.path() / "real") == "new");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 2);
  check_mentions(error_from([&] { replace_file(folder.path() / "no" / "x", ""); }), {"No such"});
  check_mentions(error_from([&] { read_file(folder.path()); }), {"Is a directory"});
}

TEST_CASE("files are published all together or not at all") {
  const TemporaryFolder from;
  const TemporaryFolder to;
  fs::create_directory(from.path() / "sub");
  for (const char* name : {"a", "sub/b", "z"}) replace_file(from.path() / name, "new");
  for (const char* name : {"a", "sub", "z"}) replace_file(to.path() / name, "old");
  check_mentions(error_from([&] { publish_files(from.path(), to.path()); }), {"sub"});
  CHECK(read_file(to.path() / "a") + read_file(to.path() / "z") == "oldold");
  fs::remove(to.path() / "sub");
  publish_files(from.path(), to.path());
  CHECK(read_file(to.path() / "a") + read_file(to.path() / "sub/b") == "newnew");
}

TEST_CASE("commands are split as a shell splits them, and nothing is expanded") {
  CHECK(split_command(R"( ssh  'my board' "a \"b\"" c\ d '' $HOME;* )") ==
        Command{"ssh", "my board", "a \"b\"", "c d", "", "$HOME;*"});
  check_mentions(error_from([] { split_command("a 'b"); }), {"unclosed quote"});
  check_mentions(error_from([] { split_command(" "); }), {"empty"});
}

TEST_CASE("a process gives its output, errors and status, or passes its time limit") {
  const std::string input(1 << 20, 'x');
  const ProcessResult result = run_process({"sh", "-c", "cat; echo oops >&2; exit 3"}, input);
  CHECK((result.output == input));
  CHECK(result.errors == "oops\n");
  CHECK(result.status == 3);
  CHECK(run_process({"sleep", "1000"}, "", 0.05).timed_out);
  check_mentions(error_from<RunError>([] {
                   run_checked({"sh", "-c", "echo why >&2; exit 4"});
                 }),
                 {"exit status 4", "why"});
  check_mentions(error_from<RunError>([] { run_checked({"no-such-program"}); }),
                 {"cannot start no-such-program"});
}

TEST_CASE("jobs in children report results, errors and crashes") {
  const TemporaryFolder folder;
  int sum = 0;
  run_in_children(
      5, [&](int i) { replace_file(folder.path() / label(i), std::to_string(i * i)); }, label,
      [&](int i) { sum += std::stoi(read_file(folder.path() / label(i))); });
  CHECK(sum == 30);
  CHECK(error_from([] {
          run_in_children(
              1, [](int) { throw InputError("bad"); }, label);
        }) == "bad");
  check_mentions(error_from<RunError>([] {
                   run_in_children(
                       1, [](int) { std::abort(); }, label);
                 }),
                 {"job 0", "signal 6"});
}

TEST_CASE("an interruption removes temporary folders and ends children") {
  for (const int number : {SIGINT, SIGTERM}) {
    const TemporaryFolder parent;
    const TemporaryFolder notes;
    const auto job = [&](int) {
      std::signal(number, SIG_DFL);  // a shell makes its background jobs ignore SIGINT
      const TemporaryFolder doomed(parent.path());
      replace_file(doomed.path() / "partial", "x");
      run_process({"sh", "-c", R"(echo $$ > "$0"; kill -$1 $2; exec sleep 1000)",
                   notes.path() / "id", std::to_string(number), std::to_string(getpid())});
    };
    check_mentions(error_from<RunError>([&] { run_in_children(1, job, label); }),
                   {fmt::format("signal {}", number)});
    CHECK(fs::is_empty(parent.path()));
    CHECK(kill(std::stoi(read_file(notes.path() / "id")), 0) != 0);
  }
}

}  // namespace
}  // namespace convc
