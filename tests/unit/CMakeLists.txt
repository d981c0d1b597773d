# Each test_*.c is a program of its own. Those in a folder are for that system.
if(NOT TARGET cmocka)
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    add_library(cmocka ALIAS PkgConfig::CMOCKA)
endif()

add_library(unit_support OBJECT support.c)
target_link_libraries(unit_support PUBLIC libpt2bridge cmocka)
target_compile_definitions(unit_support PUBLIC SAMPLE_ARCHIVE="${PROJECT_SOURCE_DIR}/examples/tiny.pt2"
    OLD_ARCHIVE="${PROJECT_SOURCE_DIR}/tests/acceptance/archives/torch-2.4/constants.pt2")

string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
file(GLOB sources CONFIGURE_DEPENDS test_*.c ${system}/test_*.c)
if(PT2BRIDGE_SOURCES) # the linker of a release has no --wrap
    list(FILTER sources EXCLUDE REGEX test_faults)
endif()
foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE unit_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()

target_compile_definitions(test_passes PRIVATE PASS_TESTS="${PROJECT_SOURCE_DIR}/tests/passes")
if(TARGET test_faults)
    target_sources(test_faults PRIVATE linux/faults.c)
    foreach(function p2b_allocate p2b_duplicate p2b_reserve p2b_on_close
                     open64 mkostemp64 pread64 write pwrite64 fallocate64 fsync close linkat rename pthread_create)
        target_link_options(test_faults PRIVATE "LINKER:--wrap=${function}")
    endforeach()
endif()
