#pragma once

#include "core/base/remedy.h"

#include <QString>

#include <cstdint>
#include <functional>
#include <vector>

namespace ql::ui {

/// A button beside a message.
struct Offer {
    QString text;
    std::function<void()> action;
};

using Offers = std::vector<Offer>;

/// The part of the window that can carry a remedy out.
enum class RemedyPlace : std::uint8_t {
    Nowhere,     ///< What it points to is on the screen already, or only the command line has it.
    Queue,       ///< It means something only for a job that has failed.
    LayersPage,  ///< It changes the options for the open file.
    MainWindow,  ///< It leads to another page, file or device.
};

struct RemedyButton {
    RemedyPlace place;
    QString text{};
};

RemedyButton button_for(const Remedy& remedy);

}  // namespace ql::ui
