// A library shows one of two faces, that of layers or that of a model. Behind both are the same
// kernels, tables and driver.
#pragma once

#include <map>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/tables/tables.h"

namespace convc {

// A layer or a model. Each is an object of its own, so a program links only those that it calls.
struct Member {
  const ModelPlan* plan = nullptr;
  bool packs = true;  // see KernelSet::add()
  std::vector<PublicFunction> functions;
  std::string tag;  // that their names end in
  // Its tables and functions, as C.
  std::function<std::string(const KernelSet&)> definitions;
  std::string weights_symbol;  // empty where none are embedded
  std::function<std::string()> weights;
};

struct Face {
  std::vector<Member> members;
  std::vector<RuntimeObject> runtime;
  std::string identity;  // differs wherever its code could
};

// Adds the face's objects to the archive.
void add_objects(const Build& build, const Face& face);

// Writes NAME.cpp, which is all of the library. The face must be one for `cpp`.
void write_portable_source(const Build& build, const std::function<Face()>& face);

// The text with each `$name` of small letters replaced, and with the runtime's own names made
// particular to it.
std::string filled(const std::string& text, const std::map<std::string, std::string>& values);

// These and the driver's, whose names are given as endings and get `owner` in front.
std::vector<PublicFunction> public_functions(const std::string& owner,
                                             std::vector<PublicFunction> functions,
                                             const DriverPart& driver);

// A Member's definitions: its tables, and its functions between two texts. Those are filled with
// the values, which include `$tag`, and with the tables' `$ports` and `$fields`.
std::string member_source(const ModelTables& tables, const std::string& head,
                          const std::vector<PublicFunction>& functions, const std::string& tail,
                          std::map<std::string, std::string> values);

}  // namespace convc
