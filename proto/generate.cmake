# Generates the protobuf-c bindings from the ONNX project's own definitions. Neither is kept in the repository.

set(ONNX_WHEEL "onnx==1.22.0")
set(PT2BRIDGE_ONNX_PROTO "" CACHE FILEPATH "onnx.proto of onnx 1.16 or later; found or downloaded when empty")
find_program(PROTOC_C protoc-c REQUIRED)
if(NOT SKBUILD) # which names the Python that has the requirements of pyproject.toml
    set(Python_EXECUTABLE python3)
endif()

function(find_installed_proto result)
    execute_process(
        COMMAND "${Python_EXECUTABLE}" -c
                "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
        OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(EXISTS "${package}/onnx.proto")
        # Debian's own onnx package predates node metadata and the float8 types.
        file(STRINGS "${package}/onnx.proto" is_recent REGEX "IR_VERSION_2023_5_5")
    endif()
    if(is_recent)
        set(${result} "${package}/onnx.proto" PARENT_SCOPE)
    endif()
endfunction()

function(download_proto result)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/wheel")
    if(NOT EXISTS "${folder}/onnx/onnx.proto")
        message(STATUS "Downloading ${ONNX_WHEEL} for its onnx.proto")
        execute_process(
            COMMAND python3 -m pip download --quiet --no-deps --only-binary :all: --dest "${folder}" ${ONNX_WHEEL}
            RESULT_VARIABLE failed)
        if(failed)
            message(FATAL_ERROR "Cannot download ${ONNX_WHEEL}. Install pip, or pass -DPT2BRIDGE_ONNX_PROTO=FILE.")
        endif()
        file(GLOB wheel "${folder}/onnx-*.whl")
        file(ARCHIVE_EXTRACT INPUT "${wheel}" DESTINATION "${folder}" PATTERNS onnx/onnx.proto)
        file(REMOVE "${wheel}")
    endif()
    set(${result} "${folder}/onnx/onnx.proto" PARENT_SCOPE)
endfunction()

set(definitions "${PT2BRIDGE_ONNX_PROTO}")
if(NOT definitions)
    find_installed_proto(definitions)
endif()
if(NOT definitions)
    download_proto(definitions)
endif()
configure_file("${definitions}" onnx.proto COPYONLY)

add_custom_command(
    OUTPUT onnx.pb-c.c onnx.pb-c.h
    COMMAND "${PROTOC_C}" --c_out=. onnx.proto
    DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/onnx.proto")
