#include "compiler/codegen/backend.h"

#include <fmt/format.h>

#include "compiler/codegen/backends.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"
#include "schedules/schedule.h"

namespace convc {

void Backend::check_device(const Target& target, const std::string& choice) const {
  throw InputError(fmt::format("--device {}: the target {} has no devices; add --target opencl",
                               choice, target.name));
}

const Backend& backend_of(const Target& target) {
  return backend_of(platform_of(target));
}

const Backend& backend_of(const Platform& platform) {
  // In the order of Code.
  const Backend* const backends[] = {&machine_backend(), &wasm_backend(), &cpp_backend(),
                                     &opencl_backend()};
  return *backends[static_cast<int>(platform.code)];
}

}  // namespace convc
