#include "ui/theme.h"

#include "core/os/environment.h"

#include <QApplication>
#include <QPixmap>
#include <QToolTip>

#include <algorithm>
#include <array>
#include <span>

namespace ql {
/// Generated from resources/icons by packaging/cmake/embed.cmake.
std::span<const std::span<const std::uint8_t>> embedded_icon();
}  // namespace ql

namespace ql::ui {
namespace {

QPalette make_palette(const QColor& window, const QColor& base, const QColor& button, const QColor& text,
                      const QColor& accent) {
    QPalette palette(button, window);
    palette.setColor(QPalette::Base, base);
    palette.setColor(QPalette::AlternateBase, blended(base, text, 0.035F));
    palette.setColor(QPalette::ToolTipBase, base);
    palette.setColor(QPalette::Highlight, accent);
    palette.setColor(QPalette::Link, blended(accent, text, 0.3F));
    palette.setColor(QPalette::HighlightedText, Qt::white);
    palette.setColor(QPalette::PlaceholderText, blended(text, base, 0.3F));
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
        palette.setColor(role, text);
        palette.setColor(QPalette::Disabled, role, blended(text, window, 0.55F));
    }
    return palette;
}

}  // namespace

QColor blended(const QColor& from, const QColor& to, float share) {
    const auto mix = [share](float a, float b) { return a + ((b - a) * share); };
    return QColor::fromRgbF(mix(from.redF(), to.redF()), mix(from.greenF(), to.greenF()),
                            mix(from.blueF(), to.blueF()));
}

bool is_dark(const QPalette& palette) {
    return palette.color(QPalette::Window).lightness() < palette.color(QPalette::WindowText).lightness();
}

void apply_theme(Theme theme) {
    // Qt 6.4 cannot be asked for the colour scheme, so the palette that it starts with has to tell.
    static const bool system_is_dark = [] {
        const bool dark = is_dark(QApplication::palette());
        QApplication::setStyle("Fusion");
        return dark;
    }();
    const bool dark = theme == Theme::System ? os::prefers_dark().value_or(system_is_dark) : theme == Theme::Dark;
    const QPalette palette = dark ? make_palette(0x222428, 0x17191C, 0x24272B, 0xE4E6EA, 0x2F74B5)
                                  : make_palette(0xF2F3F5, 0xFFFFFF, 0xF7F8FA, 0x1C1F24, 0x1F6FB5);
    if (palette == QApplication::palette()) return;
    QApplication::setPalette(palette);
    QToolTip::setPalette(palette);
}

QColor series_colour(std::size_t index, const QPalette& palette) {
    static constexpr std::array<QRgb, 7> kLight{0x0072B2, 0xD55E00, 0x009E73, 0xCC79A7, 0xE69F00, 0x56B4E9, 0x444444};
    static constexpr std::array<QRgb, 7> kDark{0x56B4E9, 0xE69F00, 0x2FC59A, 0xE08FBD, 0xF0E442, 0xE8743B, 0xCCCCCC};
    return (is_dark(palette) ? kDark : kLight)[index % kLight.size()];
}

QColor tone_colour(Tone tone, const QPalette& palette) {
    static constexpr std::array<QRgb, 4> kLight{0x007A5A, 0x1F6FB5, 0x9A6400, 0xC0361B};
    static constexpr std::array<QRgb, 4> kDark{0x2FC59A, 0x56B4E9, 0xF0B429, 0xFF8266};
    return (is_dark(palette) ? kDark : kLight)[static_cast<std::size_t>(tone)];
}

QRgb scale_colour(ColourScale scale, double position) {
    static constexpr std::array<QRgb, 6> kViridis{0x440154, 0x414487, 0x2A788E, 0x22A884, 0x7AD151, 0xFDE725};
    static constexpr std::array<QRgb, 6> kInferno{0x000004, 0x420A68, 0x932667, 0xDD513A, 0xFCA50A, 0xFCFFA4};
    const auto& stops = scale == ColourScale::Viridis ? kViridis : kInferno;
    // NaN takes the top colour, where it is seen.
    const double place = (position < 1 ? std::max(position, 0.0) : 1) * (stops.size() - 1);
    const std::size_t below = std::min(static_cast<std::size_t>(place), stops.size() - 2);
    const double share = place - static_cast<double>(below);
    const auto mix = [&](int (*channel)(QRgb)) {
        return static_cast<int>(channel(stops[below]) + ((channel(stops[below + 1]) - channel(stops[below])) * share));
    };
    return qRgb(mix(qRed), mix(qGreen), mix(qBlue));
}

QIcon application_icon() {
    QPixmap pixmap;
    pixmap.loadFromData(embedded_icon().front().data(), static_cast<uint>(embedded_icon().front().size()));
    return pixmap;
}

}  // namespace ql::ui
