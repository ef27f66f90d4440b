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

// Links `sources`, which are named files of runner/, with the text `table` and the archive.
// `options.command` is set already. Throws RunError.
void link_runner(const std::filesystem::path& program, const std::filesystem::path& archive,
                 const Target& target, const RunnerOptions& options,
                 const std::vector<std::string>& sources, const std::string& table,
                 const std::vector<std::string>& flags);

// The program's replies. Throws RunError, or InputError where it blames the data.
std::string ask_runner(const std::filesystem::path& program, const RunnerOptions& options,
                       const std::string& requests);

// Removes a reply's fixed part from the front of `stream`. It begins with RUNNER_MAGIC.
void take_reply_header(std::string_view& stream, void* reply, std::size_t size);
void take_bytes(std::string_view& stream, void* bytes, std::size_t size);

bool is_emulator(const Command& command);

}  // namespace convc
