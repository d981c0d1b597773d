# Builds the libraries of sources.txt from their archives in PT2BRIDGE_SOURCES, to be linked in.

set(pins "${CMAKE_CURRENT_LIST_DIR}/sources.txt")
set(unpacked "${PROJECT_BINARY_DIR}/dependencies")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${pins}")

# Sets the variable `name` to that package's top folder.
function(unpack name)
    file(STRINGS "${pins}" pin REGEX "/${name}/")
    string(REGEX MATCH "^([0-9a-f]+)  (.+)$" pin "${pin}")
    set(archive "${PT2BRIDGE_SOURCES}/${CMAKE_MATCH_2}")
    set(wanted ${CMAKE_MATCH_1})
    file(SHA256 "${archive}" found)
    if(NOT found STREQUAL wanted)
        message(FATAL_ERROR "${archive} does not have the checksum in ${pins}")
    endif()
    string(SUBSTRING ${wanted} 0 8 version)
    set(folder "${unpacked}/${name}-${version}")
    if(NOT EXISTS "${folder}")
        file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${folder}.partial")
        file(GLOB top "${folder}.partial/*")
        file(RENAME "${top}" "${folder}")
    endif()
    set(${name} "${folder}" PARENT_SCOPE)
endfunction()

# For a package whose own build is no CMake, or does far more than we need.
function(add_sources target folder)
    list(TRANSFORM ARGN PREPEND "${folder}/")
    add_library(${target} STATIC ${ARGN})
endfunction()

# json-c and our code include its headers as <json-c/...>, and ISA-L's as <isa-l/...>.
function(expose_headers prefix)
    file(GLOB headers ${ARGN})
    file(COPY ${headers} DESTINATION "${unpacked}/include/${prefix}")
endfunction()

set(CMAKE_POLICY_DEFAULT_CMP0063 NEW) # hidden symbols in static libraries too
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # our variables overrule their options
set(CMAKE_C_EXTENSIONS ON)
set(BUILD_SHARED_LIBS OFF)

unpack(zlib)
add_sources(z "${zlib}" adler32.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c)
target_include_directories(z PUBLIC "${zlib}")
add_library(ZLIB::ZLIB ALIAS z)

unpack(bzip2)
file(WRITE "${bzip2}/internal_error.c" "#include <stdlib.h>\nvoid bz_internal_error(int code) { abort(); }\n")
add_sources(bz2 "${bzip2}" blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c internal_error.c)
target_compile_definitions(bz2 PRIVATE BZ_NO_STDIO)
target_include_directories(bz2 PUBLIC "${bzip2}")
add_library(BZip2::BZip2 ALIAS bz2)

unpack(libzip)
set(ZLIB_INCLUDE_DIR "${zlib}" CACHE PATH "" FORCE)
set(ZLIB_LIBRARY z CACHE STRING "" FORCE)
set(ZLIB_LINK_LIBRARY_NAME z)
set(BZIP2_INCLUDE_DIR "${bzip2}" CACHE PATH "" FORCE)
set(BZIP2_LIBRARIES bz2 CACHE STRING "" FORCE)
set(BZIP2_NEED_PREFIX ON CACHE BOOL "" FORCE)
foreach(part ENABLE_COMMONCRYPTO ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_OPENSSL ENABLE_WINDOWS_CRYPTO ENABLE_LZMA
             ENABLE_ZSTD BUILD_TOOLS BUILD_REGRESS BUILD_OSSFUZZ BUILD_EXAMPLES BUILD_DOC LIBZIP_DO_INSTALL)
    set(${part} OFF)
endforeach()
add_subdirectory("${libzip}" "${libzip}-build" EXCLUDE_FROM_ALL)

unpack(json-c)
file(READ "${json-c}/CMakeLists.txt" rules)
if(rules MATCHES "distcheck") # libzip has a target of that name
    string(REPLACE distcheck check_sources rules "${rules}")
    file(WRITE "${json-c}/CMakeLists.txt" "${rules}")
endif()
set(BUILD_TESTING OFF)
set(BUILD_APPS OFF)
set(DISABLE_WERROR ON)
set(DISABLE_EXTRA_LIBS ON)
add_subdirectory("${json-c}" "${json-c}-build" EXCLUDE_FROM_ALL)
expose_headers(json-c "${json-c}/*.h" "${json-c}-build/json_config.h")

unpack(protobuf-c)
add_sources(protobuf-c "${protobuf-c}" protobuf-c/protobuf-c.c)
target_include_directories(protobuf-c SYSTEM PUBLIC "${protobuf-c}")

# Its CRCs. They choose their instructions at run time.
unpack(libisal)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    enable_language(ASM)
    file(GLOB routines RELATIVE "${libisal}" "${libisal}/crc/aarch64/*.[cS]")
else()
    enable_language(ASM_NASM)
    set(CMAKE_ASM_NASM_COMPILE_OPTIONS_PIC "")
    file(GLOB routines RELATIVE "${libisal}" "${libisal}/crc/*.asm")
endif()
add_sources(isal "${libisal}" crc/crc_base.c crc/crc64_base.c ${routines})
target_include_directories(isal PRIVATE "${libisal}/include" "${libisal}/crc")
target_compile_definitions(isal PRIVATE HAVE_AS_KNOWS_AVX512 AS_FEATURE_LEVEL=10 $<$<COMPILE_LANGUAGE:ASM>:__ASSEMBLY__>)
expose_headers(isa-l "${libisal}/include/crc.h")

# Each system's library rounds these in its own way, and folded constants must have the same bytes everywhere.
unpack(musl)
set(inexact acos acosh asin asinh atan atanh cos cosh erf exp exp2 expm1 log log10 log1p pow sin sinh tan tanh tgamma)
set(parts ${inexact} __cos __sin __tan __rem_pio2 __rem_pio2_large __expo2 exp_data log_data pow_data __math_divzero
          __math_invalid __math_oflow __math_uflow __math_xflow)
list(TRANSFORM parts REPLACE ".+" "src/math/\\0.c")
list(TRANSFORM parts PREPEND "${musl}/")
add_library(musl OBJECT ${parts}) # from an archive, the linker might prefer the compiler's own
list(TRANSFORM inexact PREPEND -fno-builtin-) # or the compiler would call others in their place, such as sincos
target_compile_options(musl PUBLIC ${inexact} PRIVATE -ffp-contract=off -w -include "${musl}/outside/prelude.h")
target_include_directories(musl PRIVATE "${musl}/src/internal" "${musl}/arch/generic")
file(CONFIGURE OUTPUT "${musl}/outside/prelude.h" CONTENT [[
#include <math.h>
#define hidden
#define __sin musl_sin
#define __cos musl_cos
#define __tan musl_tan
#define __sinl musl_sinl
#define __cosl musl_cosl
#define __tanl musl_tanl
#define sinpi musl_sinpi
]])
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    file(CONFIGURE OUTPUT "${musl}/outside/endian.h" CONTENT "#define __LITTLE_ENDIAN 1\n#define __BYTE_ORDER 1\n")
    file(CONFIGURE OUTPUT "${musl}/outside/features.h" CONTENT "")
    target_include_directories(musl PRIVATE "${musl}/outside")
endif()
if(WIN32)
    file(CONFIGURE OUTPUT "${musl}/outside/locale_impl.h" CONTENT "")
    expose_headers(. "${musl}/include/fnmatch.h")
    target_sources(musl PRIVATE "${musl}/src/regex/fnmatch.c")
    target_include_directories(musl BEFORE PRIVATE "${musl}/outside" "${unpacked}/include")
endif()

target_include_directories(dependencies SYSTEM INTERFACE "${unpacked}/include")
target_link_libraries(dependencies INTERFACE musl $<TARGET_OBJECTS:musl> zip json-c protobuf-c isal)

if(PT2BRIDGE_TESTS)
    unpack(cmocka)
    add_sources(cmocka "${cmocka}" src/cmocka.c)
    target_include_directories(cmocka SYSTEM PUBLIC "${cmocka}/include")
    target_compile_definitions(cmocka PRIVATE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H)
    target_compile_options(cmocka PRIVATE -w)
endif()
set(CMAKE_C_EXTENSIONS OFF)
