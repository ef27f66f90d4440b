#include <algorithm>
#include <cmath>

#include "schedules/opencl/matrix/matrix_schedule.h"
#include "schedules/opencl/tiling.h"

namespace convc {

CostModel MatrixSchedule::cost_model(const Problem& problem, const Format& format) const {
  return [problem, format, g = Geometry(problem, format)](const Knobs& knobs) {
    const MatrixTiling t(problem, format, g, knobs);
    const double tiles =
        std::ceil(product_rows(problem, format, g) / t.rows()) * g.panels * g.points();
    const double stage =
        std::max({t.rows() * t.columns * t.stage_chunks / 256.0, t.stage_bytes() / 45.0, 100.0});
    return 1e-12 * (5000 + std::ceil(tiles / 132) * (t.stages() * stage + 1000)) * g.points() / 1.7;
  };
}

}  // namespace convc
