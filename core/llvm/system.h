// What convc takes from LLVM's Support library.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convc {

// The file that a command's first word stands for, if it can be executed.
std::optional<std::string> find_program(const std::string& name);

// The program leads its own session. `streams` are the files of its input, output and errors.
// Throws RunError.
pid_t start_program(const std::string& file, const std::vector<std::string>& words,
                    const std::array<std::string, 3>& streams);

// How many processors this process may use.
int processor_count();

// 128 bits in hexadecimal, which are enough to stand for the bytes themselves.
std::string digest_of(std::string_view bytes);

}  // namespace convc
