# Only the library is instrumented: the mutators' own edges would count as coverage.
add_library(fuzz_support STATIC support.c bundle.c mutate.c mutate_text.c mutate_wire.c)
target_compile_options(fuzz_support PRIVATE -fno-sanitize=all -Wno-unused-command-line-argument)
target_link_libraries(fuzz_support PUBLIC libpt2bridge)

foreach(name archive checkpoint expression npz onnx pickle rules text)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endforeach()

target_sources(libpt2bridge PRIVATE recycle.c)
set_source_files_properties("${PROJECT_SOURCE_DIR}/bridge/base/context.c" TARGET_DIRECTORY libpt2bridge
                            PROPERTIES COMPILE_DEFINITIONS "calloc=recycling_calloc;free=recycling_free")
