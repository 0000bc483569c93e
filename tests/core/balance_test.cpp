#include "core/runtime/balance.h"

#include "tests/support/check.h"

namespace ql::test {
namespace {

constexpr std::uint64_t kBand = 1000;

/// Four threads, each of which takes 10 ms for a band.
Balance balance_over(std::uint64_t bands) {
    Balance balance(4, 6, (bands + 1) * kBand);
    balance.add_cpu_band(kBand, 0.01);
    return balance;
}

/// For a quarter of a second, at that many bands a second.
double feed(Balance& balance, int bands_per_second, double seconds, double host_seconds) {
    for (int band = 1; band <= bands_per_second / 4; ++band)
        balance.add_gpu_band(kBand, seconds, host_seconds, static_cast<double>(band) / bands_per_second);
    return 0.25;
}

TEST_CASE("the CPU's pace says what is left, and how long to wait for the GPU") {
    const Balance balance = balance_over(800);
    CHECK(balance.cpu_seconds_left() == doctest::Approx(2));
    CHECK(balance.patience(kBand) == doctest::Approx(0.08));
    CHECK(balance_over(8).patience(kBand) == doctest::Approx(0.06));
    CHECK(balance_over(80'000).patience(kBand) == doctest::Approx(0.29));
    CHECK(balance.cpu_threads(0) == 4);
}

TEST_CASE("the feeders of a quick GPU get the cores that they need, until it falls silent") {
    Balance balance = balance_over(10'000);
    const double now = feed(balance, 2500, 0.002, 0.001);
    CHECK(balance.feeders() == 6);
    CHECK(balance.cpu_threads(now) == 2);
    CHECK(balance.cpu_threads(now + 0.1) == 4);
}

TEST_CASE("the CPU starts no band that would end after the GPU has done the rest") {
    Balance balance = balance_over(510);
    const double now = feed(balance, 2000, 0.002, 0);
    CHECK(balance.cpu_threads(now) == 0);
    CHECK(balance.cpu_threads(now + 0.1) == 4);
}

TEST_CASE("what follows the last band is the CPU's at once, since the feeders may have ended") {
    Balance balance = balance_over(500);
    CHECK(balance.cpu_threads(feed(balance, 2000, 0.002, 0)) == 4);
}

TEST_CASE("a GPU that is no help loses its feeders, and is tried ever more seldom") {
    for (const auto& [seconds, host_seconds] : {std::pair{0.03, 0.001}, {0.012, 0.011}}) {
        Balance balance = balance_over(10'000);
        feed(balance, 24, seconds, host_seconds);
        for (const int pause : {64, 256}) {
            int bands = 0;
            for (; balance.feeders() == 0; ++bands) balance.add_cpu_band(kBand, 0.01);
            CHECK(bands == pause);
            balance.add_late_band();
        }
    }
}

TEST_CASE("a GPU that has proved itself again is forgiven") {
    Balance balance = balance_over(10'000);
    for (int round = 0; round < 2; ++round) {
        for (int band = 0; band < 6; ++band) balance.add_declined_band(kBand);
        int bands = 0;
        for (; balance.feeders() == 0; ++bands) balance.add_cpu_band(kBand, 0.01);
        CHECK(bands == 64);
        feed(balance, 24, 0.002, 0.001);
    }
}

}  // namespace
}  // namespace ql::test
