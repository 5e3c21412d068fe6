# find_package(rldb) gives two targets, for C and C++ alike:
#
#     rldb::rldb      librldb.so
#     rldb::static    librldb.a
#
# rldb_PLUGIN_DIR is the folder of the plugins. A program that links rldb::static needs it in
# RLDB_PLUGIN_PATH, or a copy in ../lib/rldb from itself, for any backend but native.

# All is found from where this file lies, so the folder can be moved, or linked to.
get_filename_component(_rldb_prefix "${CMAKE_CURRENT_LIST_FILE}" REALPATH)
get_filename_component(_rldb_prefix "${_rldb_prefix}/../../../.." ABSOLUTE)
set(rldb_PLUGIN_DIR "${_rldb_prefix}/lib/rldb")

if(NOT TARGET rldb::rldb)
    add_library(rldb::rldb SHARED IMPORTED)
    set_target_properties(rldb::rldb PROPERTIES
        IMPORTED_LOCATION "${_rldb_prefix}/lib/@SONAME@"
        IMPORTED_SONAME "@SONAME@"
        INTERFACE_INCLUDE_DIRECTORIES "${_rldb_prefix}/include")

    add_library(rldb::static STATIC IMPORTED)
    set_target_properties(rldb::static PROPERTIES
        IMPORTED_LOCATION "${_rldb_prefix}/lib/librldb.a"
        INTERFACE_INCLUDE_DIRECTORIES "${_rldb_prefix}/include"
        INTERFACE_LINK_LIBRARIES "m;dl;pthread;rt;util")
endif()
unset(_rldb_prefix)
