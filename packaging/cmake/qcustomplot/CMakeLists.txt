# Builds QCustomPlot as a static library. Its own CMake file makes only a shared one.
cmake_minimum_required(VERSION 3.25)
project(qcustomplot CXX)

find_package(Qt6 REQUIRED COMPONENTS Widgets PrintSupport)
add_library(qcustomplot STATIC "${SOURCES}/qcustomplot.cpp" "${SOURCES}/qcustomplot.h")
set_target_properties(qcustomplot PROPERTIES AUTOMOC ON)
target_link_libraries(qcustomplot PRIVATE Qt6::Widgets Qt6::PrintSupport)

install(TARGETS qcustomplot)
install(FILES "${SOURCES}/qcustomplot.h" DESTINATION include)
