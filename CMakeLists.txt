cmake_minimum_required(VERSION 3.18...3.30)
project(fastdc LANGUAGES CXX)

find_package(Threads REQUIRED)

add_library(native STATIC
    csrc/beam.cpp
    csrc/hnsw.cpp
    csrc/hungarian.cpp
    csrc/knn.cpp
    csrc/leiden.cpp
    csrc/linkage.cpp
    csrc/locality.cpp
    csrc/probes.cpp
    csrc/simd.cpp
    csrc/table.cpp)
set_target_properties(native PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(native PUBLIC csrc)
target_compile_features(native PUBLIC cxx_std_17)
# Without fused multiply-adds every processor rounds alike. The other two flags let plain loops vectorise.
target_compile_options(native PRIVATE -ffp-contract=off -fno-trapping-math -fno-math-errno)
target_link_libraries(native PUBLIC Threads::Threads)

if(SKBUILD)
    set(PYBIND11_FINDPYTHON ON)
    find_package(pybind11 CONFIG REQUIRED)
    pybind11_add_module(_core csrc/bindings.cpp)
    target_link_libraries(_core PRIVATE native)
    install(TARGETS _core DESTINATION fastdc)
else()
    add_executable(check_native tests/native/check_native.cpp)
    target_link_libraries(check_native PRIVATE native)
endif()
