/* upscaler_check PROGRAM: gives the upscaler ramps of several sizes. Bicubic interpolation
 * reproduces a ramp, so a shifted, scaled or darkened picture shows. */
#include <math.h>
#include <png.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FACTOR = 4, LARGEST = 32, SLOPE = 8, BLUE = 200 };

static int run(char* program) {
  char* arguments[] = {program, "ramp.png", "large ramp.png", NULL};
  pid_t child = 0;
  int status = 1;
  if (posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0) waitpid(child, &status, 0);
  return status == 0;
}

/* Within two pixels of the border, the repeated edge bends the ramp. */
static int is_on_ramp(int value, int position, int size) {
  const double source = (position + 0.5) / FACTOR - 0.5;
  const int is_inside = source >= 1 && source <= size - 2;
  return fabs(value - SLOPE * fmin(fmax(source, 0), size - 1)) <= (is_inside ? 0.5 : SLOPE / 4.0);
}

static int enlarges(char* program, int width, int height) {
  static png_byte pixels[FACTOR * LARGEST][FACTOR * LARGEST][3];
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
  if (!png_image_finish_read(&png, NULL, pixels, sizeof pixels[0], NULL)) return 0;

  for (int y = 0; y < FACTOR * height; ++y) {
    for (int x = 0; x < FACTOR * width; ++x) {
      const png_byte* pixel = pixels[y][x];
      if (is_on_ramp(pixel[0], x, width) && is_on_ramp(pixel[1], y, height) && pixel[2] == BLUE) {
        continue;
      }
      printf("pixel %d, %d is %d %d %d\n", x, y, pixel[0], pixel[1], pixel[2]);
      return 0;
    }
  }
  return 1;
}

int main(int argc, char** argv) {
  return !(argc == 2 && enlarges(argv[1], 1, 1) && enlarges(argv[1], 2, 19) &&
           enlarges(argv[1], LARGEST, 7));
}
