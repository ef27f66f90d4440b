# scripts/bench compiles these files itself. The target gives clang-tidy their compile commands.
add_library(convc_bench_native OBJECT EXCLUDE_FROM_ALL native/parallel_for.c native/session.c
            native/timing.c)
target_include_directories(convc_bench_native PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
target_compile_options(convc_bench_native PRIVATE -fopenmp)
set_target_properties(convc_bench_native PROPERTIES UNITY_BUILD OFF)
