#include "tests/support/slow_cpu.h"

#include <chrono>
#include <thread>

namespace ql::test {
namespace {

class SlowWorker final : public Worker {
public:
    SlowWorker(double seconds, double error_factor) : seconds_(seconds), error_factor_(error_factor) {}

    ErrorSums encode(const Rows& source, const MutableRows& target) override {
        std::this_thread::sleep_for(seconds_);
        ErrorSums sums = cpu_->encode(source, target);
        sums.cross_products *= error_factor_;
        sums.error_squares *= error_factor_ * error_factor_;
        return sums;
    }

    void measure(const Rows& source, std::span<const Encoding> encodings, std::span<Gauge> gauges) override {
        std::this_thread::sleep_for(seconds_);
        cpu_->measure(source, encodings, gauges);
    }

    Range range(const Rows& source, bool with_blocks) override { return cpu_->range(source, with_blocks); }
    void encode_and_compare(const Rows& source, const MutableRows& target, Gauge& gauge) override {
        std::this_thread::sleep_for(seconds_);
        cpu_->encode_and_compare(source, target, gauge);
    }
    void decode(const Rows& rows, std::span<float> values) override { cpu_->decode(rows, values); }
    void compare(const Rows& reference, const Rows& candidate, Gauge& gauge) override {
        std::this_thread::sleep_for(seconds_);
        cpu_->compare(reference, candidate, gauge);
    }
    void multiply(const Product& product, SumsStart start, std::span<float> sums) override {
        cpu_->multiply(product, start, sums);
    }

private:
    std::chrono::duration<double> seconds_;
    double error_factor_;
    std::unique_ptr<Worker> cpu_ = cpu_backend()->make_worker();
};

class SlowBackend final : public Backend {
public:
    SlowBackend(double seconds, double error_factor) : seconds_(seconds), error_factor_(error_factor) {}

    std::string name() const override { return "Slow CPU"; }
    std::unique_ptr<Worker> make_worker() const override {
        return std::make_unique<SlowWorker>(seconds_, error_factor_);
    }

private:
    double seconds_;
    double error_factor_;
};

}  // namespace

std::shared_ptr<const Backend> slow_cpu(double seconds_per_call, double error_factor) {
    return std::make_shared<SlowBackend>(seconds_per_call, error_factor);
}

}  // namespace ql::test
