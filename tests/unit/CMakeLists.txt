# Each test_*.c is a program of its own.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(unit_support OBJECT support.c)
target_link_libraries(unit_support PUBLIC libpt2bridge PkgConfig::CMOCKA)
target_compile_definitions(unit_support PUBLIC SAMPLE_ARCHIVE="${PROJECT_SOURCE_DIR}/examples/tiny.pt2")

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE unit_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
