# Compiles files into a target, as the function ql::<name>().
function(ql_embed target name)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DNAME=${name}" "-DOUTPUT=${output}" "-DFILES=${ARGN}"
            -P "${PROJECT_SOURCE_DIR}/packaging/cmake/embed.cmake"
    DEPENDS ${ARGN} "${PROJECT_SOURCE_DIR}/packaging/cmake/embed.cmake"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()

# Every .cpp below the given folders, less those of the other operating system. The files of one folder
# compile as one unit, which reads the libraries' headers once and halves the time to build and to lint.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each folder as one unit")
function(ql_sources variable)
  list(TRANSFORM ARGN REPLACE "^\\.$" "${CMAKE_CURRENT_SOURCE_DIR}" OUTPUT_VARIABLE patterns)
  list(TRANSFORM patterns APPEND "/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "_posix\\.cpp$")
  else()
    list(FILTER sources EXCLUDE REGEX "_windows\\.cpp$")
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# A target with that treatment: ql_add(library|executable NAME SOURCE...).
function(ql_add kind target)
  if(kind STREQUAL "library")
    add_library(${target} STATIC ${ARGN})
  else()
    add_executable(${target} ${ARGN})
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# Gives a program the icon, version and manifest that Windows and macOS look for.
function(ql_describe target description)
  if(WIN32)
    set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.rc")
    configure_file("${PROJECT_SOURCE_DIR}/packaging/windows/program.rc.in" "${script}" @ONLY)
    set_source_files_properties("${script}" PROPERTIES OBJECT_DEPENDS "${PROJECT_SOURCE_DIR}/packaging/windows/program.manifest")
    target_sources(${target} PRIVATE "${script}")
    target_link_options(${target} PRIVATE $<$<BOOL:${MSVC}>:/MANIFEST:NO>)
  elseif(APPLE AND target STREQUAL "quantlens")
    set(icon "${PROJECT_SOURCE_DIR}/resources/icons/quantlens.icns")
    target_sources(${target} PRIVATE "${icon}")
    set_target_properties(${target} PROPERTIES RESOURCE "${icon}"
      MACOSX_BUNDLE_INFO_PLIST "${PROJECT_SOURCE_DIR}/packaging/macos/Info.plist.in"
      MACOSX_BUNDLE_SHORT_VERSION_STRING "${PROJECT_VERSION}")
  endif()
endfunction()
