// A program that links an archive and serves requests: here, under an emulator or on another
// machine.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "tools/harness/runner.h"

namespace convc {

// The compiler that links a program with an archive that `cc` built. Only that needs an SDK.
std::string program_cc(const Target& target, const std::string& cc);

// `options.command` is set already. Throws RunError.
void link_runner(const std::filesystem::path& program, const std::filesystem::path& archive,
                 const Subjects& subjects, const Target& target, const RunnerOptions& options);

// The program's replies. Throws RunError, or InputError where it blames the data.
std::string ask_runner(const std::filesystem::path& program, const RunnerOptions& options,
                       const std::string& requests);

}  // namespace convc
