/* upscaler_check PROGRAM: gives the upscaler ramps of several sizes. Its result is the same ramp,
 * so a shifted, scaled or darkened picture shows. */
#include <math.h>
#include <png.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FACTOR = 3, LARGEST = 32, SLOPE = 8, BLUE = 200 };
/* The model pads with zeros, so it is less exact within MARGIN pixels of the border. */
enum { MARGIN = 4, INNER_ERROR = 3, BORDER_ERROR = 48 };

static int run(char* program) {
  char* arguments[] = {program, "ramp.png", "large ramp.png", NULL};
  pid_t child = 0;
  int status = 1;
  if (posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0) waitpid(child, &status, 0);
  return status == 0;
}

static double ramp_at(int position, int size) {
  return SLOPE * fmin(fmax((position + 0.5) / FACTOR - 0.5, 0), size - 1);
}

static int is_inner(int position, int size) {
  return position / FACTOR >= MARGIN && position / FACTOR < size - MARGIN;
}

static png_byte pixels[FACTOR * LARGEST][FACTOR * LARGEST][3];

static int is_ramp(int channel, int width, int height) {
  double sum = 0;
  for (int y = 0; y < FACTOR * height; ++y) {
    for (int x = 0; x < FACTOR * width; ++x) {
      const double wanted[] = {ramp_at(x, width), ramp_at(y, height), BLUE};
      const double error = pixels[y][x][channel] - wanted[channel];
      sum += error;
      if (fabs(error) > (is_inner(x, width) && is_inner(y, height) ? INNER_ERROR : BORDER_ERROR)) {
        printf("channel %d of pixel %d, %d is out by %g\n", channel, x, y, error);
        return 0;
      }
    }
  }
  /* A shift by one pixel of the result would give SLOPE / FACTOR. */
  const double mean = sum / (FACTOR * width * FACTOR * height);
  if (fabs(mean) < 0.8 * SLOPE / FACTOR) return 1;
  printf("channel %d is out by %g on average\n", channel, mean);
  return 0;
}

static int enlarges(char* program, int width, int height) {
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      pixels[y][x][0] = SLOPE * x;
      pixels[y][x][1] = SLOPE * y;
      pixels[y][x][2] = BLUE;
    }
  }
  png_image png = {
      .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGB};
  if (!png_image_write_to_file(&png, "ramp.png", 0, pixels, sizeof pixels[0], NULL) ||
      !run(program) || !png_image_begin_read_from_file(&png, "large ramp.png") ||
      (int)png.width != FACTOR * width || (int)png.height != FACTOR * height) {
    return 0;
  }
  png.format = PNG_FORMAT_RGB;
  return png_image_finish_read(&png, NULL, pixels, sizeof pixels[0], NULL) &&
         is_ramp(0, width, height) && is_ramp(1, width, height) && is_ramp(2, width, height);
}

int main(int argc, char** argv) {
  return !(argc == 2 && enlarges(argv[1], 1, 1) && enlarges(argv[1], 2, 19) &&
           enlarges(argv[1], LARGEST, 13));
}
