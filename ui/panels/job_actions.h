// What can be done with one job of the queue, wherever it is shown.
#pragma once

#include "ui/session.h"

#include <QWidget>

#include <array>

namespace ql::ui {

enum class JobAction : std::uint8_t { Cancel, Retry, Edit, Open, Compare, SaveReceipt, Clear };
inline constexpr std::array kJobActions{JobAction::Cancel,  JobAction::Retry,       JobAction::Edit, JobAction::Open,
                                        JobAction::Compare, JobAction::SaveReceipt, JobAction::Clear};

QString text_of(JobAction action);
bool is_possible(JobAction action, const ConversionQueue::Entry& job);
/// Does nothing if the job has gone, or if that is no longer possible. Dialogs open over `parent`.
void perform(JobAction action, ConversionQueue::Id id, Session& session, QWidget* parent);

Tone tone_of(const ConversionQueue::Entry& job);

}  // namespace ql::ui
