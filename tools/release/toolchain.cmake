# Builds for $PT2BRIDGE_PLATFORM with the ziglang package's clang, which brings each system's headers and C library.

# CMake's names for the system and the processor, and the compiler's.
set(row_linux-x86_64 Linux x86_64 x86_64-linux-gnu.2.17)
set(row_linux-aarch64 Linux aarch64 aarch64-linux-gnu.2.17)
set(row_windows-x86_64 Windows x86_64 x86_64-windows-gnu)
set(row_macos-arm64 Darwin aarch64 aarch64-macos.11.0)
set(PT2BRIDGE_PLATFORM "$ENV{PT2BRIDGE_PLATFORM}" CACHE STRING "")
set(row ${row_${PT2BRIDGE_PLATFORM}})
if(NOT row)
    message(FATAL_ERROR "PT2BRIDGE_PLATFORM is `${PT2BRIDGE_PLATFORM}`, which has no row in ${CMAKE_CURRENT_LIST_FILE}")
endif()
list(POP_FRONT row CMAKE_SYSTEM_NAME CMAKE_SYSTEM_PROCESSOR target)

if(NOT ZIG)
    execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(ziglang.__path__[0], end='')"
                    OUTPUT_VARIABLE package COMMAND_ERROR_IS_FATAL ANY)
    find_program(ZIG zig PATHS "${package}" NO_DEFAULT_PATH REQUIRED)
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PT2BRIDGE_PLATFORM ZIG)

# The C library is built anew for each level of optimisation, which takes minutes, so CMake's probes use the same one.
set(CMAKE_C_COMPILER "${ZIG}" cc -target ${target} -O2 -s)
set(CMAKE_ASM_COMPILER ${CMAKE_C_COMPILER})
set(CMAKE_C_FLAGS_RELEASE "-O2" CACHE STRING "")
set(CMAKE_TRY_COMPILE_CONFIGURATION Release)
set(CMAKE_AR "${ZIG}" CACHE FILEPATH "")
foreach(language C ASM ASM_NASM)
    set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")
endforeach()

# Nothing is changed after linking, since the host's tools do not know these files.
set(CMAKE_STRIP "" CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL "${CMAKE_COMMAND}" CACHE FILEPATH "")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
