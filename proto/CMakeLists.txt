# The protobuf-c bindings for ONNX.

if(PT2BRIDGE_SOURCES) # which has them, since the machine may have no protoc-c
    configure_file("${PT2BRIDGE_SOURCES}/onnx.pb-c.c" onnx.pb-c.c COPYONLY)
    configure_file("${PT2BRIDGE_SOURCES}/onnx.pb-c.h" onnx.pb-c.h COPYONLY)
else()
    include(generate.cmake)
endif()
add_library(onnx_bindings OBJECT onnx.pb-c.c)
target_include_directories(onnx_bindings SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(onnx_bindings PRIVATE NDEBUG) # an assert would end the caller's process
target_link_libraries(onnx_bindings PUBLIC dependencies)
