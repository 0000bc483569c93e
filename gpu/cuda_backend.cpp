// A GPU as a Backend that distrusts it: the kernels meet hardware that they have never been tried on.

#include "gpu/cuda_backend.h"

#include "core/compute/selftest.h"
#include "core/formats/format.h"
#include "gpu/cuda_worker.h"

#include <mutex>
#include <set>

namespace ql::gpu {
namespace {

constexpr int kOldestArchitecture = 75;

class Gpu {
public:
    Gpu(const Driver& driver, int ordinal, std::string name)
        : driver_(driver), ordinal_(ordinal), name_(std::move(name)) {}

    const std::string& name() const { return name_; }

    /// Open only while a job runs, so that an idle window leaves the card's memory to ComfyUI.
    std::shared_ptr<const Context> context() {
        const std::scoped_lock lock(mutex_);
        auto context = context_.lock();
        if (!context) context_ = context = std::make_shared<const Context>(driver_, ordinal_);
        return context;
    }

    [[noreturn]] void fail_check(std::string_view what) const {
        fail_with({{RemedyKind::UseCpu}}, ErrorCode::Device,
                  "{} gave wrong results ({}); use the CPU, and please report the card and its driver", name_, what);
    }

    /// Before a kernel first runs in some mode, holds it against the CPU on a few rows.
    void require_tested(Worker& worker, Worker& cpu, Codec source, Encoding encoding, std::size_t columns) {
        // A file may hold layouts that have a decoder only; the sampled rows cover those.
        if (is_grouped(encoding.codec) && encoding.block != 16 &&
            (encoding.block != 32 || encoding.codec != Codec::Uniform))
            return;
        if (encoding.codec == Codec::Codebook)
            encoding.levels = format_named(encoding.bits == 3 ? "w3a8" : "w4a8").encoding.levels;
        const bool spills = !is_dense(encoding.codec) && encoder_launch({encoding, 1, columns}).spills;
        const std::scoped_lock lock(mutex_);
        const Variant variant{source,         encoding.codec, encoding.scales, encoding.bits, encoding.rotation,
                              encoding.block, spills};
        if (tested_.contains(variant)) return;
        if (const auto fault =
                find_disagreement(worker, cpu, {source, encoding, spills ? 2U : 5U, spills ? 12288U : 1280U}))
            fail_check("in its self-test, " + *fault);
        tested_.insert(variant);
    }

private:
    using Variant = std::tuple<Codec, Codec, ScaleMode, std::uint32_t, std::uint32_t, std::uint32_t, bool>;

    Driver driver_;
    int ordinal_;
    std::string name_;
    std::mutex mutex_;
    std::weak_ptr<const Context> context_;
    std::set<Variant> tested_;
};

/// Sends to the CPU what the kernels do not take, and does one row of every call again there.
class CheckedWorker final : public Worker {
public:
    explicit CheckedWorker(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)), cuda_(gpu_->context()) {}

    Range range(const Rows& source, bool with_blocks) override { return cuda_.range(source, with_blocks); }

    ErrorSums encode(const Rows& source, const MutableRows& target) override {
        if (!ready_for(source.encoding.codec, target.encoding, source.columns)) return cpu_->encode(source, target);
        const ErrorSums sums = cuda_.encode(source, target);
        if (!sums.finite()) {
            // The bits of a NaN differ between devices, so the CPU has the last word on such rows.
            const ErrorSums second_opinion = cpu_->encode(source, target);
            if (second_opinion.finite() && second_opinion.reference_squares < 1e30)
                gpu_->fail_check("error sums are not finite");
            return second_opinion;
        }
        const std::size_t row = sampled_row(source);
        const MutableRows again = buffer_.shaped(target.encoding, 1, source.columns);
        cpu_->encode(source.slice(row, 1), again);
        if (!same_bytes(again.view(), target.slice(row, 1).view()))
            gpu_->fail_check("a row encoded again on the CPU differs");
        return sums;
    }

    void decode(const Rows& rows, std::span<float> values) override {
        // Widening alone is not worth two trips over the bus.
        if (is_dense(rows.encoding.codec) || !ready_for(rows)) {
            cpu_->decode(rows, values);
            return;
        }
        cuda_.decode(rows, values);
        const std::size_t row = sampled_row(rows);
        const auto again = buffer_.floats(rows.columns);
        cpu_->decode(rows.slice(row, 1), again);
        if (!same_values(again, values.subspan(row * rows.columns, rows.columns)))
            gpu_->fail_check("a row decoded again on the CPU differs");
    }

    ErrorSums measure(const Rows& source, const Encoding& encoding, Histogram* errors) override {
        if (!ready_for(source.encoding.codec, encoding, source.columns)) return cpu_->measure(source, encoding, errors);
        const Rows row = source.slice(sampled_row(source), 1);
        require_same(cuda_.measure(row, encoding, nullptr), cpu_->measure(row, encoding, nullptr));
        return cuda_.measure(source, encoding, errors);
    }

    ErrorSums compare(const Rows& reference, const Rows& candidate, Histogram* errors) override {
        if (!ready_for(reference) || !ready_for(candidate)) return cpu_->compare(reference, candidate, errors);
        const std::size_t row = sampled_row(reference);
        require_same(cuda_.compare(reference.slice(row, 1), candidate.slice(row, 1), nullptr),
                     cpu_->compare(reference.slice(row, 1), candidate.slice(row, 1), nullptr));
        return cuda_.compare(reference, candidate, errors);
    }

private:
    bool ready_for(Codec source, const Encoding& encoding, std::size_t columns) {
        if (!runs_on_gpu(encoding, columns)) return false;
        gpu_->require_tested(cuda_, *cpu_, source, encoding, columns);
        return true;
    }

    bool ready_for(const Rows& rows) {
        return ready_for(is_dense(rows.encoding.codec) ? rows.encoding.codec : Codec::F32, rows.encoding, rows.columns);
    }

    /// The last row first, which a launch that is cut short would miss; then others by a prime stride.
    std::size_t sampled_row(const Rows& rows) { return rows.rows - 1 - (calls_++ * 7919 % rows.rows); }

    void require_same(const ErrorSums& on_gpu, const ErrorSums& on_cpu) const {
        if (!close_sums(on_gpu, on_cpu, 1e-9)) gpu_->fail_check("a row measured again on the CPU differs");
    }

    std::shared_ptr<Gpu> gpu_;
    CudaWorker cuda_;
    std::unique_ptr<Worker> cpu_ = cpu_backend()->make_worker();
    RowBuffer buffer_;
    std::size_t calls_ = 0;
};

class CudaBackend final : public Backend {
public:
    explicit CudaBackend(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

    std::string name() const override { return gpu_->name(); }
    /// A worker holds at most some 22 bytes per weight of a run, so six stay under 150 MB of device memory.
    std::size_t weights_per_run() const override { return std::size_t{1} << 20U; }
    unsigned max_workers() const override { return 6; }
    std::unique_ptr<Worker> make_worker() const override { return std::make_unique<CheckedWorker>(gpu_); }

private:
    std::shared_ptr<Gpu> gpu_;
};

KernelSpeed time_format(Gpu& gpu, const Encoding& encoding, std::size_t rows) {
    constexpr std::size_t kColumns = 4096;
    RowBuffer buffer;
    const Rows source = test_rows({Codec::Bf16, encoding, rows, kColumns}, buffer);
    const auto [encode, decode, copy] = CudaWorker(gpu.context()).time_kernels(source, encoding, rows > 100 ? 20 : 1);
    const Rows encoded{encoding, rows, kColumns};
    const auto stored = static_cast<double>(encoded.code_bytes() + encoded.block_scale_count() +
                                            (encoded.row_scale_count() * sizeof(float)));
    const auto dense = static_cast<double>(source.code_bytes());
    return {(dense + stored) / encode, (stored + (2 * dense)) / decode, 2 * dense / copy};
}

Device describe(const Driver& driver, int ordinal) {
    CUdevice handle = 0;
    std::array<char, 256> name{};
    std::size_t memory = 0;
    int major = 0;
    int minor = 0;
    driver.check(driver.cuDeviceGet(&handle, ordinal), "finding a GPU");
    driver.check(driver.cuDeviceGetName(name.data(), name.size() - 1, handle), "asking for a GPU's name");
    driver.check(driver.cuDeviceTotalMem(&memory, handle), "asking for a GPU's memory");
    driver.check(driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle),
                 "asking for a GPU's generation");
    driver.check(driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle),
                 "asking for a GPU's generation");
    Device device{.id = fmt::format("cuda:{}", ordinal), .name = name.data(), .memory = memory};
    if ((10 * major) + minor < kOldestArchitecture) {
        device.problem =
            fmt::format("its compute capability {}.{} is under the 7.5 of an RTX 20 or GTX 16", major, minor);
        return device;
    }
    const auto gpu = std::make_shared<Gpu>(driver, ordinal, fmt::format("{} ({})", device.name, device.id));
    device.backend = std::make_shared<CudaBackend>(gpu);
    device.time_kernels = [gpu](const Encoding& encoding, std::size_t rows) {
        return time_format(*gpu, encoding, rows);
    };
    return device;
}

}  // namespace

std::vector<Device> cuda_devices(Driver::Resolver resolve) {
    try {
        const Driver driver = Driver::load(resolve);
        int count = 0;
        driver.check(driver.cuDeviceGetCount(&count), "counting the GPUs");
        if (count == 0) fail(ErrorCode::Device, "the NVIDIA driver finds no GPU");
        std::vector<Device> devices;
        for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(driver, ordinal));
        return devices;
    } catch (const Error& error) {
        return {{.id = "cuda", .name = "NVIDIA GPU", .problem = error.what()}};
    }
}

}  // namespace ql::gpu
