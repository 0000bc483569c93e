#include "core/request/opening.h"

#include "core/base/error.h"
#include "core/os/paths.h"
#include "core/source/comfyui_names.h"

namespace ql {
namespace {

SourceChoices choices_for(const CheckpointPtr& checkpoint) {
    SourceChoices choices{.parts = part_choices(checkpoint)};
    choices.parts_are_bundled = !choices.parts.empty() && checkpoint->lineage().pipeline.empty();

    const std::vector<Shard>& shards = checkpoint->shards();
    if (shards.size() == 1 && shards.front().pickle && !shards.front().pickle->other_state_dicts.empty()) {
        const PickleFacts& pickle = *shards.front().pickle;
        choices.state_dicts = pickle.other_state_dicts;
        choices.state_dicts.insert(choices.state_dicts.begin(), pickle.state_dict);
    }
    return choices;
}

}  // namespace

OpenedSource open_for_comfyui(Source source, const JobContext& context) {
    source.path = os::absolute(source.path);
    for (AdapterChoice& adapter : source.adapters) adapter.path = os::absolute(adapter.path);

    Source unnamed = source.model_alone();
    unnamed.names = Naming::Source;
    CheckpointPtr model = unnamed.open();
    OpenedSource opened{.choices = choices_for(model)};
    try {
        const CheckpointPtr renamed = with_comfyui_names(model);
        opened.choices.names = renamed != model;
        if (opened.choices.names && !source.names) source.names = Naming::ComfyUi;
        if (source.naming() == Naming::ComfyUi) model = renamed;
    } catch (const Error& error) {
        if (source.names == Naming::ComfyUi) throw;
        if (!source.names) opened.renaming_problem = error.what();
        opened.choices.names = true;
        source.names = Naming::Source;
    }
    opened.checkpoint = with_adapters(model, source.adapters, context);
    opened.source = std::move(source);
    return opened;
}

}  // namespace ql
