cmake_minimum_required(VERSION 3.18)
project(pt2bridge VERSION 0.1.0 LANGUAGES C DESCRIPTION "Converts PyTorch exported programs to ONNX and back")

option(PT2BRIDGE_TESTS "Build the unit tests" OFF)
option(PT2BRIDGE_SANITIZE "Build with ASan and UBSan, and check the IR after every pass" OFF)
option(PT2BRIDGE_FUZZ "Build the libFuzzer targets; needs clang and PT2BRIDGE_SANITIZE" OFF)
option(PT2BRIDGE_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden) # all but what pt2bridge.h declares
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(PT2BRIDGE_SANITIZE)
    add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -g)
    add_link_options(-fsanitize=address,undefined)
endif()
if(PT2BRIDGE_FUZZ)
    # Tracing comparisons costs more than it finds, given seeds. The arena's red zones need gcc's name for ASan.
    add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
    add_compile_definitions(__SANITIZE_ADDRESS__)
    add_link_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# Before 1.4, protobuf-c copies nested messages while packing, so weights could not be streamed.
pkg_check_modules(DEPENDENCIES REQUIRED IMPORTED_TARGET libprotobuf-c>=1.4.0 libzip json-c libisal)
add_subdirectory(proto)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
# No fused multiply-add, so that folded constants have the same bytes on every processor.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers $<$<BOOL:${PT2BRIDGE_WERROR}>:-Werror>)

# The runners of `verify` travel inside the library. Each is its scripts, one after the other.
function(embed_runner name)
    foreach(script IN LISTS ARGN)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS bridge/verify/runners/${script}.py)
        file(READ bridge/verify/runners/${script}.py bytes HEX)
        string(APPEND whole "${bytes}")
    endforeach()
    string(REGEX REPLACE "(..)" "0x\\1," whole "${whole}")
    file(CONFIGURE OUTPUT generated/${name}_runner.inc CONTENT "${whole}")
endfunction()
embed_runner(archive protocol on_cpu load_program weights run_archive)
embed_runner(onnx protocol variants other_runtimes run_onnx)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS proto/*.c bridge/*.c exporters/*.c importers/*.c)
add_library(libpt2bridge STATIC ${library_sources})
set_target_properties(libpt2bridge PROPERTIES OUTPUT_NAME pt2bridge)
target_include_directories(libpt2bridge PUBLIC "${PROJECT_SOURCE_DIR}" PRIVATE "${PROJECT_BINARY_DIR}/generated")
target_compile_definitions(libpt2bridge PRIVATE P2B_VERSION="${PROJECT_VERSION}"
                                               P2B_CHECKS_PASSES=$<BOOL:${PT2BRIDGE_SANITIZE}>)
target_link_libraries(libpt2bridge PUBLIC onnx_bindings PkgConfig::DEPENDENCIES Threads::Threads m)

# The static library is for the command and the tests. Other programs get this one.
add_library(shared SHARED $<TARGET_OBJECTS:libpt2bridge> $<TARGET_OBJECTS:onnx_bindings>)
set_target_properties(shared PROPERTIES OUTPUT_NAME pt2bridge EXPORT_NAME pt2bridge)
target_link_libraries(shared PRIVATE PkgConfig::DEPENDENCIES Threads::Threads m)

file(GLOB command_sources CONFIGURE_DEPENDS tools/cli/*.c)
add_executable(pt2bridge ${command_sources})
target_include_directories(pt2bridge PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(pt2bridge PRIVATE $<IF:$<BOOL:${SKBUILD}>,shared,libpt2bridge>)

if(SKBUILD)
    include(tools/packaging/wheel.cmake)
else()
    include(tools/packaging/install.cmake)
endif()

if(PT2BRIDGE_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
endif()
if(PT2BRIDGE_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
