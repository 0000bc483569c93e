ql_add(library ql_gpu devices.cpp)
target_link_libraries(ql_gpu PUBLIC ql_core)

# nvcc only makes a fatbin, which is the same for every host, so a cross build uses the build machine's.
if(QUANTLENS_CUDA)
  find_program(QUANTLENS_NVCC nvcc HINTS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin NO_CMAKE_FIND_ROOT_PATH)
endif()
if(QUANTLENS_CUDA AND QUANTLENS_NVCC)
  execute_process(COMMAND "${QUANTLENS_NVCC}" --list-gpu-code OUTPUT_VARIABLE known)
endif()
if(NOT known MATCHES "sm_120")
  message(STATUS "Building without the GPU backend, which needs nvcc 12.8 or later")
  return()
endif()
file(REAL_PATH "${QUANTLENS_NVCC}" nvcc)
cmake_path(GET nvcc PARENT_PATH bin)
find_path(QUANTLENS_CUDA_INCLUDE_DIR cuda.h HINTS "${bin}/../include" "${bin}/../targets/x86_64-linux/include"
  NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# IEEE arithmetic without fused operations, as on the CPU. A spill or any local memory fails the build.
set(flags -std=c++20 --expt-relaxed-constexpr --fmad=false --prec-div=true --ftz=false
  "-I${PROJECT_SOURCE_DIR}" -arch=compute_75)
set(ptx "${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx")
set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin")
add_custom_command(OUTPUT "${ptx}"
  COMMAND "${QUANTLENS_NVCC}" ${flags} -ptx -MD -MF "${ptx}.d" "${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu" -o "${ptx}"
  DEPFILE "${ptx}.d" VERBATIM)
if(QUANTLENS_WERROR)
  set(strict -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()
# Code for sm_80 also runs on 86 and 89, and so on; the PTX serves later cards.
add_custom_command(OUTPUT "${fatbin}"
  COMMAND "${QUANTLENS_NVCC}" ${flags} ${strict} --threads 2 -code=sm_75,sm_80,sm_90,sm_100,sm_120,compute_75
          -Xfatbin=-compress-all -fatbin "${ptx}" -o "${fatbin}"
  DEPENDS "${ptx}" VERBATIM)
ql_embed(ql_gpu embedded_kernels "${fatbin}")

ql_sources(sources .)
target_sources(ql_gpu PRIVATE ${sources})
target_compile_definitions(ql_gpu PRIVATE QL_WITH_CUDA)
target_include_directories(ql_gpu SYSTEM PUBLIC "${QUANTLENS_CUDA_INCLUDE_DIR}")
set(QUANTLENS_HAS_CUDA ON PARENT_SCOPE)
