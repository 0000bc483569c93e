find_package(CLI11 REQUIRED)

ql_sources(sources cli)
ql_add(executable quantlens-cli ${sources})
ql_embed(quantlens-cli embedded_completion "${PROJECT_SOURCE_DIR}/packaging/linux/completion.bash")
target_link_libraries(quantlens-cli PRIVATE ql_gpu CLI11::CLI11)
install(TARGETS quantlens-cli)

if(QUANTLENS_WINDOW)
  ql_add(executable quantlens WIN32 MACOSX_BUNDLE window/main.cpp)
  target_link_libraries(quantlens PRIVATE ql_ui ql_gpu)
  install(TARGETS quantlens BUNDLE DESTINATION .)
endif()
