#include <algorithm>
#include <cmath>

#include "schedules/cpu/cpu_schedule.h"
#include "schedules/cpu/tiling.h"

namespace convc {

CostModel CpuSchedule::cost_model(const Problem& problem, const Format& format) const {
  return [cpu = cpu_, problem, format, g = Geometry(problem, format)](const Knobs& knobs) {
    const Tiling t(cpu, problem, format, g, knobs);
    const bool winograd = format.algorithm == Algorithm::Winograd;
    const double r = t.register_width * t.register_height;
    double step = std::max({r * format.vectors / 2, (r + format.vectors) / 2, 4.0}) + 0.2;
    if (r * format.vectors + format.vectors + 1 + (cpu.multiplies_by_lane ? r : 0) > cpu.registers)
      step *= 2;
    const double tiles = 1.0 * divide_up(t.rows_x, t.register_width) *
                         divide_up(t.rows_y, t.register_height) *
                         (winograd ? g.points() : problem.batch);
    double cycles =
        tiles * g.panels * (step * g.steps() * g.pieces() + r * format.vectors * format.parts + 10);
    cycles += g.weight_count() * 4 / 16;
    if (winograd)
      cycles += 4.0 * t.rows_x * g.points() *
                (g.panels * format.vectors +
                 g.pieces() * problem.groups * divide_up(g.depth(), cpu.float_lanes()));
    return cycles / cpu.gigahertz * 1e-9;
  };
}

}  // namespace convc
