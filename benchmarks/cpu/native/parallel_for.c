/* Gives the header-only OpenMP adapter an address that Python can put in a context. */
#include "convc/convc.h"
#include "convc/openmp.h"

convc_parallel_for openmp_parallel_for(void) {
  return convc_openmp_parallel_for;
}
