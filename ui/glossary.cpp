#include "ui/glossary.h"

#include <algorithm>
#include <array>

namespace ql::ui {
namespace {

struct Term {
    std::string_view key;
    std::string_view title;
    std::string_view meaning;
};

constexpr auto kTerms = std::to_array<Term>({
    {"rel_l2", "Error",
     "The size of the change to the weights, as a share of their own size (relative L2). Less is better. It is not a "
     "measure of picture quality."},
    {"worst_rel_l2", "", "The largest error of any one layer"},
    {"predicted_error", "", "How much the model's output changes, as the calibration predicts it"},
    {"output_rel_l2", "", "How much this layer's output changes, on the inputs that the calibration recorded"},
    {"harm", "", "How much the model's output would change if only this layer were quantized"},
    {"cosine", "Likeness", "The cosine between the two sets of weights: 1 if they point the same way, and 0 for noise"},
    {"max_abs", "Largest", "The largest change to any one weight"},
    {"p50_abs", "", "Half of the weights change by less than this"},
    {"p99_abs", "", "99% of the weights change by less than this"},
    {"p999_abs", "", "99.9% of the weights change by less than this"},
    {"clipped", "", "The share of weights that are too large for their scale, and are cut down to it"},
    {"format", "", "The way the weights are stored. Fewer bits make a smaller file with more error."},
    {"formats", "", "The formats that hold most of the file"},
    {"reference_format", "Original", "The format in the file that the others are held against"},
    {"candidate_format", "This file", "The format in the file that is being judged"},
    {"planned_format", "Becomes",
     "The format in the converted file. Click a row's arrow, or press F2, to pin another."},
    {"planned_bytes", "New size", "The size in the converted file"},
    {"action", "", "Whether the layer is quantized, decoded to plain floats, or kept as it is"},
    {"reason", "Why", "Why the layer gets that format"},
    {"folded", "With", "The bias and the norms that are listed under this layer. Its sizes include theirs."},
    {"shape", "", "Rows (outputs) and columns (inputs)"},
    {"dtype", "Stored as", "The type of number in the file, such as BF16 for 16-bit floats"},
    {"problem", "", "Why the layer cannot be read"},
    {"adapter_change", "LoRA", "How much the merged LoRAs change the layer, as a share of its weights"},
    {"parameters", "", "The number of weights"},
    {"state", "", "Whether the layer has the same bytes in both files"},
    {"codes_equal", "", "The share of the stored small numbers that are the same in both files"},
    {"scales_equal", "",
     "The share of scales that are the same. A scale is the factor that turns codes back into weights."},
    {"scale_ulps", "Scale steps", "The greatest distance between two scales, in steps of their last bit"},
    {"fit", "",
     "Whether the file fits the card's memory with 2 GB left to work in. If it is tight or too large, ComfyUI keeps "
     "part of it in main memory."},
    {"support", "",
     "Natively: the card multiplies the quantized weights as they are. By decoding: each layer is turned back into "
     "floats whenever it is used."},
    {"needs", "", "The first ComfyUI that loads it, and any custom node"},
    {"kind", "", "What the file is for, which decides the node that loads it"},
    {"family", "", "The model's architecture, as the names of its tensors show it"},
    {"health", "", "Whether ComfyUI loads the file, as far as its header tells. The Health page also scans the data."},
    {"belongs_in", "", "For a file that lies where its node does not look: the folder of ComfyUI's to move it to"},
    {"versions", "", "Files with the same number hold the same model, in other formats or under other names"},
    {"source", "", "The model that the output is made from"},
    {"variant", "", "The format, the fit or the preset that it is made with"},
    {"fate", "", "What the batch will do. A file that is done already is hashed, and skipped if it is unchanged."},
    {"plan", "", "The sizes before and after, and how many layers get each format"},
    {"grade", "",
     "Identical: the same bytes. As expected: only the error that its formats give. Worse: more than that. Broken: it "
     "gives noise or does not load."},
});

Term term_for(const Column& column) {
    const auto found = std::ranges::find(kTerms, column.key, &Term::key);
    return found != kTerms.end() ? *found : Term();
}

}  // namespace

std::string plain_title(const Column& column) {
    const std::string_view title = term_for(column).title;
    return title.empty() ? column.title : std::string(title);
}

std::string_view meaning_of(const Column& column) { return term_for(column).meaning; }

}  // namespace ql::ui
