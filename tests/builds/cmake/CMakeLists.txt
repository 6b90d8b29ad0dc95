cmake_minimum_required(VERSION 3.16)
project(scale C)

include(CheckCCompilerFlag)
include(CheckSymbolExists)
check_c_compiler_flag(-Wshadow HAS_WSHADOW)
check_c_compiler_flag(-fipa-pta HAS_IPA_PTA)
check_symbol_exists(strdup string.h HAS_STRDUP)
file(WRITE ${CMAKE_BINARY_DIR}/found.txt
     "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION} ${CMAKE_SIZEOF_VOID_P} ${CMAKE_C_IMPLICIT_LINK_LIBRARIES}\n"
     "${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} ${HAS_WSHADOW},${HAS_IPA_PTA},${HAS_STRDUP}\n")

add_library(scale STATIC scale.c)
target_precompile_headers(scale PRIVATE scale.h <stddef.h>)
add_executable(program main.c)
target_link_libraries(program scale)
