#include "tools/cli/cli.h"

int main(int argc, char** argv) {
  return convc::run_cli(argc, argv);
}
