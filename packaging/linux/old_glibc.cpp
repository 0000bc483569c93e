// The portable programs are linked with --wrap for the functions that would tie them to a glibc after 2.34.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>

// Their newer versions differ only in how they report errors.
__asm__(".symver old_hypot, hypot@GLIBC_2.2.5");
__asm__(".symver old_hypotf, hypotf@GLIBC_2.2.5");

extern "C" {

double old_hypot(double x, double y);
float old_hypotf(float x, float y);

double __wrap_hypot(double x, double y) { return old_hypot(x, y); }
float __wrap_hypotf(float x, float y) { return old_hypotf(x, y); }

/// For std::random_device, which Qt uses.
std::uint32_t __wrap_arc4random() {
    std::uint32_t number = 0;
    if (getentropy(&number, sizeof number) != 0) std::abort();
    return number;
}
}
