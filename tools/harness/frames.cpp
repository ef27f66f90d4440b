#include "tools/harness/frames.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libexif/exif-data.h>
#include <stb/stb_image.h>

#include <cmath>
#include <memory>

#include "core/graph/picture_words.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "runtime/src/model/pictures.h"

namespace convc {
namespace {

constexpr std::string_view kPngStart = "\x89PNG", kJpegStart = "\xff\xd8", kNpyStart = "\x93NUMPY";

bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

const unsigned char* as_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// A PNG's eXIf chunk, with the head that it has in a JPEG.
std::string exif_of_png(std::string_view file) {
  constexpr std::size_t kSignature = 8, kChunkFrame = 12;
  for (std::size_t at = kSignature; at + kChunkFrame <= file.size();) {
    std::size_t length = 0;
    for (int i = 0; i < 4; ++i) length = length << 8 | as_bytes(file)[at + i];
    if (file.substr(at + 4, 4) == "eXIf")
      return std::string("Exif\0\0", 6).append(file.substr(at + 8, length));
    at += kChunkFrame + length;
  }
  return {};
}

// From 1 to 8, as EXIF numbers them.
int orientation_of(std::string_view exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(as_bytes(exif), exif.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

// In RGB.
Frame decode_upright(std::string_view file) {
  if (file.size() > INT32_MAX) throw InputError("it has more than the limit of 2^31 - 1 bytes");
  int width = 0, height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> stored(
      stbi_load_from_memory(as_bytes(file), static_cast<int>(file.size()), &width, &height, nullptr,
                            3),
      stbi_image_free);
  if (!stored) {
    const char* cause = stbi_failure_reason();
    throw InputError(fmt::format("cannot decode the picture: {}",
                                 cause != nullptr && *cause != '\0' ? cause : "it is damaged"));
  }
  const int orientation = orientation_of(starts_with(file, kPngStart) ? exif_of_png(file) : file);
  const bool transposes = orientation > 4;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation > 6;
  const bool mirrors_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Frame frame{transposes ? height : width, transposes ? width : height,
              std::vector<std::byte>(frame_bytes(PictureFormat::Rgb, width, height))};
  const auto* from = reinterpret_cast<const std::byte*>(stored.get());
  for (std::int64_t row = 0; row < height; ++row) {
    for (std::int64_t column = 0; column < width; ++column, from += 3) {
      const std::int64_t x = mirrors_columns ? width - 1 - column : column;
      const std::int64_t y = mirrors_rows ? height - 1 - row : row;
      std::copy_n(from, 3, &frame.bytes[3 * (transposes ? x * height + y : y * width + x)]);
    }
  }
  return frame;
}

// As OpenCV converts. A block of YUV has the chroma of its first pixel.
Frame in_format(const Frame& rgb, PictureFormat format) {
  Frame frame{rgb.width, rgb.height,
              std::vector(frame_bytes(format, rgb.width, rgb.height), std::byte{255})};
  const auto c_format = static_cast<convc_picture_format>(format);
  const convc_picture planes =
      convc_dense_picture(c_format, frame.bytes.data(), frame.width, frame.height);
  const auto sample = [&](int plane, std::int64_t x, std::int64_t y) {
    const convc_plane& own = planes.planes[plane];
    return static_cast<std::byte*>(const_cast<void*>(own.data)) + y * own.row_stride +
           x * convc_sample_size(c_format, plane);
  };
  const std::byte* pixel = rgb.bytes.data();
  const auto mixed = [&](double red, double green, double blue, double offset) {
    return static_cast<std::byte>(std::lround(red * std::to_integer<int>(pixel[0]) +
                                              green * std::to_integer<int>(pixel[1]) +
                                              blue * std::to_integer<int>(pixel[2]) + offset));
  };
  for (int y = 0; y < frame.height; ++y) {
    for (int x = 0; x < frame.width; ++x, pixel += 3) {
      if (format == PictureFormat::Gray) {
        *sample(0, x, y) = mixed(0.299, 0.587, 0.114, 0);
      } else if (format == PictureFormat::Rgb || format == PictureFormat::Rgba) {
        std::copy_n(pixel, 3, sample(0, x, y));
      } else if (format == PictureFormat::Bgr || format == PictureFormat::Bgra) {
        std::reverse_copy(pixel, pixel + 3, sample(0, x, y));
      } else {
        *sample(0, x, y) = mixed(0.257, 0.504, 0.098, 16);
        if (x % 2 + y % 2 > 0) continue;
        std::byte* u = sample(1, x / 2, y / 2);
        std::byte* v = format == PictureFormat::I420 ? sample(2, x / 2, y / 2) : u + 1;
        if (format == PictureFormat::Nv21) std::swap(u, v);
        *u = mixed(-0.148, -0.291, 0.439, 128);
        *v = mixed(0.439, -0.368, -0.071, 128);
      }
    }
  }
  return frame;
}

}  // namespace

Frame frame_of_array(Array array, PictureFormat format) {
  const std::vector<std::int64_t>& sizes = array.sizes;
  const int channels = convc_sample_size(static_cast<convc_picture_format>(format), 0);
  const bool is_yuv = PictureSettings{format}.is_yuv();
  const bool fits =
      is_yuv ? sizes.size() == 2 && sizes[0] % 3 == 0 && sizes[1] % 2 == 0
             : (sizes.size() == 3 && sizes[2] == channels) || (sizes.size() == 2 && channels == 1);
  if (array.dtype != DType::U8 || !fits || std::max(sizes[0], sizes[1]) > INT32_MAX) {
    throw InputError(fmt::format("it is {} {}, but a picture in {} is u8 {}", name_of(array.dtype),
                                 sizes, word_for(kPictureFormats, format),
                                 is_yuv ? "[height * 3 / 2, width], with an even height and width"
                                        : fmt::format("[height, width, {}]", channels)));
  }
  return {static_cast<int>(sizes[1]), static_cast<int>(is_yuv ? sizes[0] / 3 * 2 : sizes[0]),
          std::move(array.bytes)};
}

std::size_t frame_bytes(PictureFormat format, int width, int height) {
  const std::size_t columns = width, rows = height;
  return columns * rows * convc_sample_size(static_cast<convc_picture_format>(format), 0) +
         (PictureSettings{format}.is_yuv() ? (columns + 1) / 2 * ((rows + 1) / 2) * 2 : 0);
}

Frame read_frame(const std::filesystem::path& path, PictureFormat format) {
  const std::string file = read_file(path);
  if (starts_with(file, kNpyStart)) {
    Array array = read_npy(path);
    return with_place(path.string(), [&] { return frame_of_array(std::move(array), format); });
  }
  return with_place(path.string(), [&] {
    if (!starts_with(file, kPngStart) && !starts_with(file, kJpegStart))
      throw InputError("expected a picture as PNG, JPEG or .npy");
    return in_format(decode_upright(file), format);
  });
}

// The runtime's own code does the work, on a model of this one input.
std::vector<Array> arrays_of(const ir::Graph& graph, const ir::Picture& picture, const Frame& frame,
                             bool at_typical_size) {
  const ir::Value& value = graph.values[picture.port.value];
  convc_port port{picture.port.name.c_str(), CONVC_PICTURE, {value.rank(), {}}, {value.rank(), {}}};
  for (int axis = 0; axis < value.rank(); ++axis) {
    port.dims.sizes[axis] = value.shape[axis].constant().value_or(-1);
    port.typical.sizes[axis] = value.shape[axis].at(graph.typical);
  }
  const convc_picture_port taken{static_cast<convc_picture_format>(picture.settings.format),
                                 static_cast<convc_fit>(picture.settings.fit),
                                 picture.settings.antialias ? 1 : 0, picture.axes[ir::kRows],
                                 picture.axes[ir::kColumns]};
  convc_model model{};
  model.name = "--picture";
  model.input_count = 1;
  model.inputs = &port;
  model.pictures = &taken;

  convc_picture given =
      convc_dense_picture(taken.format, frame.bytes.data(), frame.width, frame.height);
  if (frame.region) given.region = &*frame.region;
  convc_array input = convc_picture_input(&model, 0, &given);
  if (at_typical_size) input.dims = port.typical;
  convc_picture_arrays parts;
  if (convc_rt_split_picture(&model, 0, &input, &parts) != CONVC_OK)
    throw InputError(convc_last_error());
  std::vector<Array> arrays;
  for (int i = 0; i < parts.count; ++i) {
    const convc_array& part = parts.arrays[i];
    const auto* bytes = static_cast<const std::byte*>(part.data);
    arrays.push_back({static_cast<DType>(part.dtype),
                      {part.dims.sizes, part.dims.sizes + part.dims.rank},
                      {bytes, bytes + convc_array_bytes(&part)}});
  }
  return arrays;
}

}  // namespace convc
