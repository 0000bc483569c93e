cmake_minimum_required(VERSION 3.25)
project(quantlens VERSION 1.1.0 LANGUAGES CXX
  DESCRIPTION "Inspect, quantize, compare and repair checkpoints for ComfyUI")

option(QUANTLENS_WINDOW "Build the window, which needs Qt 6" ON)
option(QUANTLENS_CUDA "Build the GPU backend if nvcc is found" ON)
option(QUANTLENS_TESTS "Build the tests and benchmarks" OFF)
option(QUANTLENS_FUZZ "Build the fuzzers, which needs clang" OFF)
option(QUANTLENS_WERROR "Treat warnings as errors" OFF)
option(QUANTLENS_PORTABLE "Link every library but the system's own statically" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${QUANTLENS_WERROR})
include(packaging/cmake/helpers.cmake)
include(GNUInstallDirs)

if(MSVC)
  add_compile_options(/W3 /we4062 /utf-8 /fp:precise /bigobj /Zc:preprocessor)
else()
  # A fused multiply-add rounds once rather than twice, and would change stored bits between machines.
  add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off)
  # A codec or role that is missing from a table must stop every build, not only those with QUANTLENS_WERROR.
  add_compile_options(-Werror=switch)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps in every "literal" + std::string.
  add_compile_options(-Wno-restrict)
  # It also takes each included file of a unit for a header, where private types would be a mistake.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # A folder is one object file, so a program would otherwise hold all of it for the sake of one function.
  add_compile_options(-ffunction-sections -fdata-sections)
  add_link_options(-Wl,--gc-sections)
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
  enable_language(RC)
endif()
if(MINGW)
  # MinGW does not align the stack for AVX spills.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  add_link_options(-static)
elseif(QUANTLENS_PORTABLE)
  # A static libgcc would need the glibc of the build machine, and every system has a shared one.
  add_link_options(-static-libstdc++)
endif()

if(APPLE)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("#include <charconv>
    #include <thread>
    int main() { std::jthread thread; double number; std::from_chars(nullptr, nullptr, number); }" QUANTLENS_LIBCXX_IS_RECENT)
  if(NOT QUANTLENS_LIBCXX_IS_RECENT)
    message(FATAL_ERROR "This C++ library lacks std::jthread, or std::from_chars for numbers with a point. Use LLVM 20 or later.")
  endif()
endif()

add_subdirectory(core)
add_subdirectory(gpu)
if(QUANTLENS_WINDOW)
  find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets PrintSupport)
  add_subdirectory(ui)
endif()
add_subdirectory(app)
add_subdirectory(packaging)
if(QUANTLENS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
