# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.10)
project(rldb_examples C CXX)
set(CMAKE_CXX_STANDARD 14)

find_package(rldb REQUIRED)

add_executable(act act.cpp)
target_link_libraries(act rldb::rldb)

add_executable(controller controller.cpp)
target_link_libraries(controller rldb::rldb)

add_executable(act_static act.c)
target_link_libraries(act_static rldb::static)
