#include "tools/quantizer/samples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <minizip/unzip.h>

#include <algorithm>

#include "core/layer/npy.h"
#include "core/reference/interpreter.h"
#include "frontends/operators/model/ports.h"
#include "frontends/operators/model/whole_model.h"
#include "tools/harness/frames.h"

namespace convc::quantizer {
namespace {

namespace fs = std::filesystem;

// More would take time and memory, and change little.
constexpr double kMostSamples = 256, kLeastSamples = 8, kMostSampleBytes = 1e9;
constexpr std::size_t kHeldBackEvery = 4;

std::string extension_of(const fs::path& file) {
  std::string extension = file.extension().string();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

bool is_picture_file(const fs::path& file) {
  const std::string extension = extension_of(file);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

std::map<std::string, Array> read_npz(const fs::path& file) {
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(file.c_str()), unzClose);
  const unzFile zip = archive.get();
  const auto expect = [](bool holds) {
    if (!holds) throw InputError("the file is damaged, or is not an .npz archive");
  };
  expect(zip != nullptr);
  std::map<std::string, Array> arrays;
  for (int status = unzGoToFirstFile(zip); status == UNZ_OK; status = unzGoToNextFile(zip)) {
    std::vector<char> block(1 << 16);
    expect(unzGetCurrentFileInfo64(zip, nullptr, block.data(), block.size() - 1, nullptr, 0,
                                   nullptr, 0) == UNZ_OK &&
           unzOpenCurrentFile(zip) == UNZ_OK);
    std::string name = block.data(), bytes;
    if (extension_of(name) == ".npy") name.resize(name.size() - 4);
    for (int count = 1; count > 0;) {
      count = unzReadCurrentFile(zip, block.data(), block.size());
      expect(count >= 0);
      bytes.append(block.data(), count);
      if (bytes.size() > std::size_t{INT32_MAX}) throw InputError("an array in it is over 2 GiB");
    }
    expect(unzCloseCurrentFile(zip) == UNZ_OK);
    arrays[name] = with_place(fmt::format("{:?}", name), [&] { return parse_npy(bytes); });
  }
  return arrays;
}

class SampleReader {
 public:
  SampleReader(const SourceModel& model, std::string model_file, Workshop workshop)
      : model_(model), model_file_(std::move(model_file)), workshop_(std::move(workshop)) {
    const ModelPart part = part_between(model, {}, {});
    with_place(model_file_, [&] { check_size_flags(part, workshop_.options); });
    names_ = part.inputs;
    for (const auto& [name, settings] : std::exchange(workshop_.options.pictures, {}))
      pictures_[name.empty() ? names_[0] : name] = settings;
  }

  Arrays read(const fs::path& file) {
    std::map<std::string, Array> arrays;
    std::map<std::string, Frame> frames;
    if (extension_of(file) == ".npz") {
      with_place(file.string(), [&] { read_named(file, arrays, frames); });
    } else if (names_.size() != 1) {
      throw InputError(
          fmt::format("{}: the model has the inputs {}, so it needs .npz files that "
                      "hold an array under each of those names",
                      file.string(), names_));
    } else if (!pictures_.empty()) {
      frames[names_[0]] = read_frame(file, pictures_.begin()->second.format);
    } else if (is_picture_file(file)) {
      throw InputError(fmt::format("{}: a picture needs --picture NAME=FORMAT", file.string()));
    } else {
      arrays[names_[0]] = read_npy(file);
    }
    if (!graph_) {
      ImportOptions options = workshop_.options;
      for (const auto& [name, array] : arrays) options.examples[name] = array.sizes;
      try {
        graph_ = lower_model(model_, options);
      } catch (const InputError&) {
        // The fault is the file's if the model does without its sizes.
        graph_ = with_place(model_file_, [&] { return lower_model(model_, workshop_.options); });
      }
    }
    for (const auto& [name, frame] : frames) arrays[name] = converted(name, frame, file.string());
    Arrays inputs;
    for (const std::string& name : names_) inputs.push_back(std::move(arrays.at(name)));
    with_place(file.string(), [&] { check(inputs); });
    return inputs;
  }

 private:
  void read_named(const fs::path& file, std::map<std::string, Array>& arrays,
                  std::map<std::string, Frame>& frames) const {
    std::map<std::string, Array> given = read_npz(file);
    Names found;
    for (const auto& entry : given) found.push_back(entry.first);
    for (const std::string& name : names_) {
      if (given.count(name) == 0)
        throw InputError(fmt::format("it has no array for the input {:?}, only {}", name, found));
      if (pictures_.count(name) > 0) {
        frames[name] = frame_of_array(std::move(given[name]), pictures_.at(name).format);
      } else {
        arrays[name] = std::move(given[name]);
      }
    }
  }

  void check(const Arrays& inputs) const {
    try {
      static_cast<void>(ir::symbols_for(*graph_, inputs));
    } catch (const InputError& error) {
      if (pictures_.empty()) throw;
      throw InputError(fmt::format("{}; --shape gives all pictures one size", error.what()));
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_finite(inputs[i]))
        throw InputError(fmt::format("input {:?} has a value that is not finite", names_[i]));
    }
  }

  // By the very code that --picture puts before a model.
  Array converted(const std::string& name, const Frame& frame, const std::string& file) {
    const auto number = std::find(names_.begin(), names_.end(), name) - names_.begin();
    const InputSizes& typical = workshop_.options.typical;
    if (converters_.count(name) == 0) {
      const ir::Value& input = graph_->values[graph_->inputs[number].value];
      Sizes sizes;
      for (const ir::Dim& size : input.shape)
        sizes.push_back(size.constant().value_or(kRunTimeSize));
      Editor editor(SourceModel(), 13);
      editor.add_input(name, element_type_of(input.type), sizes);
      editor.model.outputs = {{editor.add("Identity", {name}, {}, name + " as an array")}};
      Workshop own = workshop_;
      own.options = {};
      own.options.typical[name] = ir::sizes_at(input.shape, graph_->typical);
      own.options.pictures[name] = pictures_.at(name);
      with_place(model_file_, [&] { converters_.try_emplace(name, editor.model, own); });
    }
    const CompiledModel& converter = converters_.at(name);
    const ir::Graph& graph = converter.plan().graph;
    const Arrays planes = with_place(file, [&] {
      return arrays_of(graph, graph.pictures[0], frame,
                       typical.count(name) + typical.count("") > 0);
    });
    Array result;
    converter.run_each(
        nullptr, 1,
        [&](int) {
          return CompiledModel::Run{planes, file};
        },
        [&](int, Arrays outputs) { result = std::move(outputs[0]); });
    return result;
  }

  const SourceModel& model_;
  std::string model_file_;
  Workshop workshop_;
  Names names_;
  std::map<std::string, PictureSettings> pictures_;
  std::optional<ir::Graph> graph_;
  std::map<std::string, CompiledModel> converters_;
};

}  // namespace

std::vector<fs::path> sample_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    std::error_code ignored;
    if (file.filename().string()[0] == '.') {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored) &&
               (is_picture_file(file) || extension_of(file) == ".npy" ||
                extension_of(file) == ".npz")) {
      files.push_back(file);
    }
  }
  if (error)
    throw InputError(
        fmt::format("{}: cannot read this folder: {}", folder.string(), error.message()));
  if (files.empty())
    throw InputError(
        fmt::format("{}: the folder has no .npy, .npz, PNG or JPEG file", folder.string()));
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<Sample> read_samples(const std::vector<fs::path>& files, const SourceModel& model,
                                 const std::string& model_file, const Workshop& workshop) {
  SampleReader reader(model, model_file, workshop);
  std::vector<Sample> samples = {{files[0].string(), reader.read(files[0])}};
  double bytes = 1;
  for (const Array& input : samples[0].inputs) bytes += static_cast<double>(input.bytes.size());
  const std::size_t count = std::min(
      files.size(),
      static_cast<std::size_t>(std::clamp(kMostSampleBytes / bytes, kLeastSamples, kMostSamples)));
  for (std::size_t i = 1; i < count; ++i) {
    const fs::path& file = files[i * files.size() / count];
    const bool is_held_back = i % kHeldBackEvery == std::min(kHeldBackEvery, count) - 1;
    samples.push_back({file.string(), reader.read(file), is_held_back});
    workshop.on_progress("reading inputs", static_cast<int>(i + 1), static_cast<int>(count));
  }
  return samples;
}

}  // namespace convc::quantizer
