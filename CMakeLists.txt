cmake_minimum_required(VERSION 3.18...3.30)
project(fastdc LANGUAGES CXX)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

pybind11_add_module(_core csrc/bindings.cpp csrc/hungarian.cpp csrc/leiden.cpp)
target_compile_features(_core PRIVATE cxx_std_17)
target_link_libraries(_core PRIVATE Threads::Threads)
install(TARGETS _core DESTINATION fastdc)
