# Each test_*.c is a program of its own.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(unit_support OBJECT support.c)
target_link_libraries(unit_support PUBLIC libpt2bridge PkgConfig::CMOCKA)
target_compile_definitions(unit_support PUBLIC SAMPLE_ARCHIVE="${PROJECT_SOURCE_DIR}/examples/tiny.pt2"
    OLD_ARCHIVE="${PROJECT_SOURCE_DIR}/tests/acceptance/archives/torch-2.4/constants.pt2")

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE unit_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()

target_compile_definitions(test_passes PRIVATE PASS_TESTS="${PROJECT_SOURCE_DIR}/tests/passes")
target_link_options(test_output PRIVATE "LINKER:--wrap=fsync")
target_sources(test_faults PRIVATE faults.c)
foreach(function p2b_allocate p2b_duplicate p2b_reserve p2b_on_close
                 open64 mkostemp64 pread64 write pwrite64 fallocate64 fsync close linkat rename pthread_create)
    target_link_options(test_faults PRIVATE "LINKER:--wrap=${function}")
endforeach()
