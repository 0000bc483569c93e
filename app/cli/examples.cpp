#include "app/cli/examples.h"

#include <fmt/core.h>

#include <array>

namespace ql::cli {
namespace {

struct Example {
    std::string_view topic;
    std::string_view arguments;
    std::string_view purpose;
};

constexpr auto kExamples = std::to_array<Example>({
    {"", "advise model.safetensors --gpu 'RTX 3060'", "Say what to make of a model for your card"},
    {"", "convert model.safetensors", "Write it in int8-convrot, beside the source"},
    {"", "list ComfyUI", "Say what each of your models is"},
    {"advise", "advise model.safetensors --gpu 'RTX 3060'", "Recommend a format for that card"},
    {"advise", "advise model.safetensors --gpu 'RTX 4060 Ti' --vram 16GB --comfyui 0.30",
     "The same for a larger card and an older ComfyUI"},
    {"list", "list ComfyUI", "Its models, and those of extra_model_paths.yaml"},
    {"list", "list Downloads --csv models.csv", "Any folder, also as a table for a spreadsheet"},
    {"inspect", "inspect model.safetensors --full", "Every layer with its format"},
    {"inspect", "inspect a.safetensors b.gguf --json", "Several files in one document"},
    {"measure", "measure model.safetensors --format int8-convrot,fp8,nvfp4", "The errors of three formats"},
    {"convert", "convert model.safetensors --format nvfp4", "Write model_nvfp4.safetensors"},
    {"convert", "convert model.safetensors --format int8-convrot,w4a8 --target-size 11GB", "The best mix that fits"},
    {"convert", "convert model.safetensors --lora style.safetensors:0.8 -o styled.safetensors", "Merge a LoRA first"},
    {"batch", "batch a.safetensors b.safetensors -o upload --format int8-convrot,fp8,q8_0 --base-model owner/name",
     "Six files and their card; run it again to go on after a stop"},
    {"batch", "batch --load batch.json --dry-run", "Only show what a saved batch would do"},
    {"save-preset", "save-preset small --format int8-convrot,w4a8 --target-size 11GB",
     "A fit, for batch --preset small"},
    {"presets", "presets", "What you have saved, here or in the window"},
    {"compare", "compare model.safetensors model_fp8.safetensors", "Grade one file"},
    {"compare", "compare model.safetensors a.safetensors b.gguf --gpu 'RTX 3060'", "Rank several downloads"},
    {"check", "check model.safetensors", "Headers and data"},
    {"check", "check --quick a.safetensors b.gguf", "Only the headers of several files"},
    {"repair", "repair broken.safetensors mended.safetensors", "Mend what check calls repairable"},
    {"repair", "repair bare.safetensors marked.safetensors --assume nvfp4", "Declare layers that have no marker"},
    {"recipes", "recipes flux", "Print one, to save and edit"},
    {"formats", "formats", "Each with the cards that run it"},
    {"cards", "cards", "The names that --gpu takes"},
    {"devices", "devices", "The names that --device takes"},
    {"selftest", "selftest --device cpu", "Only the processor's instruction sets"},
    {"install-node", "install-node ComfyUI", "Then restart ComfyUI"},
    {"completion", "completion", "To use it, put this into ~/.bashrc or ~/.zshrc: source <(quantlens-cli completion)"},
    {"demo", "demo demo", "Write demo/demo_bf16.safetensors"},
});

}  // namespace

std::string examples_for(std::string_view command) {
    std::string text = "Examples:\n";
    for (const Example& example : kExamples) {
        if (example.topic == command)
            text += fmt::format("  quantlens-cli {}\n      {}\n", example.arguments, example.purpose);
    }
    return text + "\nExit status: 0 fine, 1 differences or faults found, 2 could not do the job.";
}

}  // namespace ql::cli
